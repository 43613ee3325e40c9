import json

import pytest

from nextstate import World
from nextstate.core.types import Utterance
from nextstate.traces.rewrite import all_text
from nextstate.traces.secrets import placeholder, scrub, scrub_value
from tests.helpers import Session, episode

# Put together here, so that no scanner takes this file for a leak.
KEY, GITHUB = "sk-" + "proj-Zq81" * 4, "ghp_" + "a1B2" * 9


@pytest.mark.parametrize(
    ("text", "secret"),
    [
        (f"use {KEY} now", KEY),
        (json.dumps({"log": f"token:\n{GITHUB}"}), GITHUB),
        ("AKIA" + "ABCD1234" * 2, "ABCD1234"),
        ("Authorization: Bearer abc.def-1234567890", "abc.def-1234567890"),
        ("postgres://app:tr0ub4dor@db/main", "tr0ub4dor"),
        ("export DB_PASSWORD=swordfish", "swordfish"),
        ("my password is hunter2.", "hunter2"),
        ("https://example.com/?a=1&token=f00dfeed99", "f00dfeed99"),
        (json.dumps({"password": "correct horse battery staple"}), "battery"),
        (json.dumps({"password": 'a"b\\c-d9'}), "c-d9"),
        (json.dumps({"body": json.dumps({"client_secret": "plainword"})}), "plainword"),
        ("{'apiKey': 'k-12345'}", "k-12345"),
        ("-----BEGIN RSA PRIVATE KEY-----\nMIIEow\n-----END RSA PRIVATE KEY-----", "MIIEow"),
    ],
)
def test_a_secret_is_replaced_and_json_stays_json(text, secret):
    scrubbed = scrub(episode(("run", {"input": text}, text)))
    assert secret not in all_text(scrubbed)
    assert scrub(scrubbed) == scrubbed
    if text.startswith('{"'):
        assert json.loads(scrubbed.turns[0].observation.text).keys() == json.loads(text).keys()


@pytest.mark.parametrize(
    "text",
    [
        '{"max_tokens": 100, "next_page_token": "abc123def", "order_id": "#W2378156"}',
        "password = request.form.get(name)",
        "The password is incorrect",
        '{"password": "${DB_PASSWORD}"}',
        "task-management-dashboard-overview",
    ],
)
def test_ordinary_text_is_left_alone(text):
    assert scrub(episode(("run", {}, text))).turns[0].observation.text == text


def test_a_secret_has_one_placeholder_wherever_it_stands():
    said = (Utterance("user", "It should be opensesame, I think", 0),)
    scrubbed = scrub(episode(("login", {"password": "opensesame"}, "Welcome"), talk=said))
    assert scrubbed.turns[0].action.arguments == {"password": placeholder("opensesame")}
    assert scrubbed.talk[0].text == f"It should be {placeholder('opensesame')}, I think"
    assert placeholder("opensesame") != placeholder("opensesam")


def test_a_short_password_is_replaced_only_where_it_is_one():
    (turn,) = scrub(episode(("login", {"user": "test", "password": "test"}, "test passed"))).turns
    assert turn.action.arguments == {"user": "test", "password": placeholder("test")}
    assert turn.observation.text == "test passed"


def test_an_agent_that_sends_the_real_key_gets_the_recorded_reply():
    world = World.build([scrub(episode(("weather", {"city": "Oslo", "api_key": KEY}, "Sleet, 2 degrees")))])
    assert Session(world).weather(city="Oslo", api_key=KEY) == "Sleet, 2 degrees"


MADE_UP, RANDOM = "Walnut7" + "gate", "q7Rw2" * 5
NAMES = "pwd db_pass secret_token app_token dbPassword smtp.pass X-Api-Key PGPASSWORD accesstoken password_hash pw2"
# The secret stands at the first `@@`.
FORMS = [
    *(json.dumps({name: "@@"}) for name in [*NAMES.split(), "API Key", "SECRET_KEY_BASE", "password_for_backup"]),
    '{"env": [{"name": "HOST", "value": "db1.internal"}, {"name": "MAIL_PASS", "type": "text", "value": "@@"}]}',
    '[{"Value": "eu-west-1", "Key": "region"}, {"Value": "@@", "Key": "apiToken"}, {"Value": "a1b2c3", "Key": "x"}]',
    json.dumps([{"name": "client_secret", "value": "@@"}], indent=2),
    '{"headers": [["Accept", "text/html"], ["X-Auth-Token", "@@"]]}',
    '{"api_keys": ["@@"], "user": "ada1815"}',
    '{"admin_password": {"value": "@@"}}',
    '{"argv": ["deploy", "--api-key", "@@", "--region", "eu1"]}',
    '{"argv": ["curl", "-u", "ada:@@"]}',
    "env:\n  - name: DB_PASSWORD\n    value: @@\n  - name: PORT\n    value: 5432",
    "- value: '@@'\n  name: DB_PASSWORD\n- value: node12\n  name: IMAGE",
    "ParameterKey=DBPassword,ParameterValue=@@ ParameterKey=Size,ParameterValue=t3small",
    '<add key="SmtpPassword" value="@@"/>',
    "<server><password>@@</password></server>",
    "define('DB_PASSWORD', '@@');",
    'config["password"] = "@@"',
    'api_key: str = "@@"',
    "**Password:** `@@`",
    "The password for ada is @@.",
    "machine example.org login ada password @@",
    "CREATE USER ada IDENTIFIED BY '@@';",
    "Data Source=db;User Id=ada;Pwd=@@;Encrypt=true",
    "AccountName=files;AccountKey=@@;EndpointSuffix=example.net",
    "host=db password=@@ port=5432",
    "jdbc:mysql://db/shop?user=ada&password=@@&ssl=true",
    "redis://:@@@cache:6379/0",
    "ada:@@@tcp(db:3306)/shop",
    "backup --password @@ --all",
    'backup --db-pass="@@"',
    "mysqldump -h db -u ada -p@@ shop",
    "sshpass -p @@ ssh -p 2222 ada@example.org",
    "docker login -u ada -p @@ registry.example",
    "redis-cli -h cache -a @@ ping",
    "curl -s https://example.org \\\n  -u 'ada:@@'",
    'curl -H "X-Api-Key: @@" https://example.org',
    "Accept: */*\nAuthorization: Token @@\nHost: example.org",
    "https://files.example/a.pdf?se=2031-01-01&sig=@@&sp=r",
    "https://files.example/a.pdf?X-Amz-Expires=60&X-Amz-Signature=@@",
]


def nested(text, depth):
    for _ in range(depth):
        text = json.dumps({"body": text, "status": "done"})
    return text


def assert_scrubbed(text, expected):
    for depth in range(3):
        given, wanted = nested(text, depth), nested(expected, depth)
        assert scrub(episode(("run", {}, given))).turns[0].observation.text == wanted
        assert scrub_value({"input": given}) == scrub_value({"input": wanted}) == {"input": wanted}
    if text.startswith(("{", "[")):
        assert scrub_value(json.loads(text)) == json.loads(expected)


@pytest.mark.parametrize("secret", [MADE_UP, "$" + MADE_UP])
@pytest.mark.parametrize("form", FORMS)
def test_just_the_secret_is_replaced_however_deep_in_json(form, secret):
    secret = MADE_UP if form.startswith("https") else secret
    assert_scrubbed(form.replace("@@", secret, 1), form.replace("@@", placeholder(secret), 1))


@pytest.mark.parametrize(
    ("form", "secret"),
    [
        ("https://hooks.slack" + ".com/services/@@", "T1/B2/" + MADE_UP),
        ("https://discord" + ".com/api/webhooks/@@", "41/" + MADE_UP),
        ("https://chat.example/hooks/@@", RANDOM),
        ("https://maps.example/find?q=oslo&key=@@", RANDOM),
        ("Cookie: a=1; @@; theme=dark", "sid=" + RANDOM),
        ("BILLING_KEY=@@", RANDOM),
        ("use @@ now", "shp" + "at_" + "0a1b" * 8),
        ("ada,@@,admin", "$2b" + "$10$" + RANDOM),
        ("postgres://ada:@@@db/shop", "p@ss-w0rd"),
        ('{"password": "@@"}', "$unshine"),
        ('{"pin": "@@", "year": 2031, "on": "2031-05-01"}', "2031"),
        ('{"name": "DB_PASSWORD", "value": "@@"}', "test"),
        ("db:\n  password: @@\n  name: test", "test"),
        ("Server=db;Password=@@;", "walnut"),
        ("export DB_PASS=@@\nexport PORT=1", "wal(9;nu)t"),
        ("amqp://ada:@@@queue:5672", "wal/9nut"),
        ("Driver={Sql};PWD={@@};UID=ada", "wal;9nut"),
        ("get(url, auth=('ada', '@@'))", MADE_UP),
        ('{"webhook_url": "https://chat.example/in/@@"}', RANDOM),
        ('{"passphrase": "@@"}', "the owl is on the roof"),
        ("user: ada, password: @@", "walnut"),
        ("my PIN is @@", "4821"),
    ],
)
def test_secrets_of_a_particular_shape(form, secret):
    assert_scrubbed(form.replace("@@", secret, 1), form.replace("@@", placeholder(secret), 1))


def test_escapes_do_not_change_the_placeholder():
    secret = 'a"b\\c/é}9'
    assert_scrubbed(json.dumps({"password": secret}), json.dumps({"password": placeholder(secret)}))


def test_a_pin_that_is_a_number_leaves_valid_json():
    assert_scrubbed('{"pin": 4821, "cents": 4821}', json.dumps({"pin": placeholder("4821"), "cents": 4821}))


@pytest.mark.parametrize(
    "text",
    [
        '{"next_page_token": "RANDOM", "NextToken": "RANDOM", "idempotency_key": "RANDOM", "public_key": "RANDOM"}',
        '{"max_tokens": 4096, "token_count": 12345, "token_type": "Bearer", "token": "ETH", "eos_token": "</s>"}',
        '{"sort_key": "2031#a1", "key": "PROJ-1234", "api_key_id": "RANDOM", "secret_name": "prod-db1"}',
        '{"pass_rate": "0.95", "passenger": "Ada1", "boarding_pass": "BP12345", "bypass": "cache1", "pass": "yes"}',
        '{"pinned": "123456", "pin": 13, "shipping": "12345", "author": "ada1815", "monkey": "RANDOM"}',
        '{"password": "$DB_PASSWORD", "token": "${{ secrets.TOKEN }}", "secret": "$12.50", "pwd": "/srv/app1"}',
        '{"password": ["This field is required."], "api_key": "YOUR_API_KEY", "passwd": "********"}',
        "OPENAI_API_KEY=sk-xxxxxxxxxxxxxxxxxxxxxxxx\nGITHUB_TOKEN=ghp_XXXXXXXXXXXXXXXXXXXXXXXX",
        '{"password_changed_at": "2031-05-01", "has_password": "never", "private_key": "~/.ssh/id_ed25519"}',
        '{"required": ["password", "email_address"], "properties": {"password": {"type": "string"}}}',
        '[{"name": "password"}, {"name": "city", "value": "Oslo1"}]',
        '{"prompt": "Password:", "next": "step2"}',
        'password = request.form["password"]',
        "connect(user=user, password=typed, api_key=self.key2, token=make_token2())",
        "def log_in(password: str, token: Optional[str] = None):\n    secret = other\n    pass\n",
        "Options to pass to `layer2`.\n    self.token = cache.entry2\n    self.salt_value = salt1",
        '{"redis_key": "user:1042", "secrets": ["HF_TOKEN"], "fields": ["password1", "password2"]}',
        '--- PASS: TestLogin2\n{"pass": 1200, "tokens": ["hello1"], "password": "The password of the user"}',
        'print("password: " + typed + "!")',
        'backup --password "$PASSWORD" --token $token --password-file pw1.txt',
        "mkdir -p build2 && ssh -p 22 host && docker run -u 1000:1000 -p 80:80 app",
        "mysql -u root -p shop; cp -pr a b",
        "sshpass -f file ssh -p 2222 host",
        "PWD=/home/ada1\nOLDPWD=/2031\n$ pwd\n/srv",
        "The password is incorrect! Your password is 8 characters long. Use the --password option.",
        "https://example.org:8443/hooks/list?page=2&code=US&mail=ada@example.org",
    ],
)
def test_what_only_resembles_a_secret_stays(text):
    text = text.replace("RANDOM", RANDOM)
    assert_scrubbed(text, text)


def test_an_export_loses_its_credentials_and_nothing_else():
    hashed = "$2y" + "$10$made.up"
    rows = [
        {"id": 4821, "address": "Suite 7305", "password_hash": hashed, "password": "password", "pin": "7305"},
        {"id": 7305, "address": "Suite 4821", "password_hash": None, "password": MADE_UP, "pin": 4821},
    ]
    assert scrub_value(rows) == [
        rows[0] | {name: placeholder(rows[0][name]) for name in ("password_hash", "password", "pin")},
        rows[1] | {"password": placeholder(MADE_UP), "pin": placeholder("4821")},
    ]


def test_placeholders_are_those_that_stored_worlds_hold(monkeypatch):
    monkeypatch.delenv("NEXTSTATE_SCRUB_KEY", raising=False)
    assert scrub_value({"password": "opensesame"}) == {"password": "secret_2bb496519f02"}
