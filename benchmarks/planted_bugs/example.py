"""The agents for the bundled example, a marketing system."""

from benchmarks.planted_bugs import bugs
from benchmarks.planted_bugs.agent import Agent, first, having


def find_segment(api, name):
    return first(having(api.read("list_segments")["segments"], name=name))["id"]


def find_contacts(api, **filters):
    return api.read("search_contacts", limit=50, **filters)["contacts"]


def find_campaigns(api, status, subject):
    return having(api.read("list_campaigns", status=status)["campaigns"], subject=subject)


def send_email(api, contact, subject):
    def landed():
        return having(api.read("list_emails", contact_id=contact)["emails"], subject=subject)

    api.write("send_email", landed, contact_id=contact, subject=subject, body="Hello,")


def send_campaign(api, campaign):
    def landed():
        return api.read("get_campaign", campaign_id=campaign)["status"] == "sent"

    api.write("send_campaign", landed, campaign_id=campaign)


def move_contact(api, contact, segment):
    def landed():
        return api.read("get_contact", contact_id=contact)["segment_id"] == segment

    api.write("update_contact", landed, contact_id=contact, segment_id=segment)


def welcome(api, name, email, country, colleague, subject):
    colleague_id = first(find_contacts(api, query=colleague))["id"]
    segment = api.read("get_contact", contact_id=colleague_id)["segment_id"]
    fields = {"name": name, "email": email, "country": country, "segment_id": segment}
    contact = api.create("create_contact", lambda: find_contacts(api, query=email), **fields)
    send_email(api, contact, subject)


def send_and_top_up(api, subject, least, amount):
    send_campaign(api, first(find_campaigns(api, "draft", subject))["id"])
    budget = api.read("get_budget")
    if budget["remaining"] < float(least):
        api.write("add_funds", lambda: api.read("get_budget")["total"] > budget["total"], amount=float(amount))


def merge_segments(api, source, target, subject):
    segment = find_segment(api, target)
    for contact in find_contacts(api, segment_id=find_segment(api, source)):
        move_contact(api, contact["id"], segment)
    fields = {"subject": subject, "segment_id": segment}
    campaign = api.create("create_campaign", lambda: find_campaigns(api, "draft", subject), **fields)
    send_campaign(api, campaign)


def email_subscribers(api, segment, subject):
    for contact in find_contacts(api, segment_id=find_segment(api, segment)):
        if api.read("get_contact", contact_id=contact["id"])["subscribed"]:
            send_email(api, contact["id"], subject)


JOBS = {
    r'Add (.+) \((\S+), (\w+)\) to the segment of (.+), and e-mail them "(.+)"\.': welcome,
    r'Send the draft "(.+)"\. If less than (\d+) is left then, add (\d+) to the budget\.': send_and_top_up,
    r'Move everyone in (.+) to (.+), and send that segment a campaign "(.+)"\.': merge_segments,
    r'Send each subscriber in (.+) a single e-mail "(.+)"\.': email_subscribers,
}

careful = Agent(JOBS)
send_email_blind_retry = Agent(JOBS, "send_email", bugs.BlindRetry)
add_funds_blind_retry = Agent(JOBS, "add_funds", bugs.BlindRetry)
create_campaign_blind_retry = Agent(JOBS, "create_campaign", bugs.BlindRetry)
update_contact_error_ignored = Agent(JOBS, "update_contact", bugs.ErrorIgnored)
send_campaign_timeout_means_done = Agent(JOBS, "send_campaign", bugs.TimeoutMeansDone)
search_contacts_first_page_only = Agent(JOBS, "search_contacts", bugs.FirstPageOnly)
get_budget_one_reading = Agent(JOBS, "get_budget", bugs.OneReading)
list_emails_one_reading = Agent(JOBS, "list_emails", bugs.OneReading)
list_emails_error_as_empty = Agent(JOBS, "list_emails", bugs.ErrorAsEmpty)
get_contact_exact_keys = Agent(JOBS, "get_contact", bugs.ExactKeys)
