"""BFCL's TwitterAPI, with all of its tools.

Tweets that are posted without mentions share one list, so a later mention on one of them shows on all of them.
"""

from benchmarks.systems.bfcl import BfclEnvironment
from benchmarks.systems.scripted import rows_of, scripted_system, sometimes
from nextstate.core.values import seeded

ME = "ana"
PASSWORD = "ana-pass"
OTHERS = ["ben", "chen", "dana", "emil", "farah"]
TOPICS = ["coffee", "cycling", "python", "jazz", "gardening"]
PHRASES = ["A good day for {}.", "New to {}. Any tips?", "Ten years of {} today.", "Reading about {} again."]
REMARKS = ["Well said.", "Same here!", "Tell me more.", "Congratulations!"]


def export():
    draw = seeded(0, "bfcl-posting")
    tweets = []
    for number in range(12):
        topic = TOPICS[number % 5]
        tweet = {"id": number, "username": [ME, *OTHERS][number % 6], "content": draw.choice(PHRASES).format(topic)}
        mentions = [f"@{name}" for name in draw.sample(OTHERS, draw.randint(0, 1))]
        tweets.append(tweet | {"tags": [f"#{topic}"], "mentions": mentions})
    comments = []
    for tweet in (0, 0, 3, 6, 7, 10):
        comments.append({"tweet_id": tweet, "username": draw.choice(OTHERS), "content": draw.choice(REMARKS)})
    return {
        "tweets": tweets,
        "comments": comments,
        "retweets": [{"username": ME, "tweet_id": 2}, {"username": "ben", "tweet_id": 0}],
        "following": [{"username": name} for name in OTHERS[:3]],
        "account": {"username": ME, "password": PASSWORD, "authenticated": False, "tweet_counter": len(tweets)},
    }


def make_environment():
    state = export()
    comments = {}
    for row in state["comments"]:
        comments.setdefault(row["tweet_id"], []).append({"username": row["username"], "content": row["content"]})
    retweets = {}
    for row in state["retweets"]:
        retweets.setdefault(row["username"], []).append(row["tweet_id"])
    scenario = {
        "tweets": {tweet["id"]: tweet for tweet in state["tweets"]},
        "comments": comments,
        "retweets": retweets,
        "following_list": [row["username"] for row in state["following"]],
    }
    return BfclEnvironment("TwitterAPI", scenario | state["account"])


def log_in(password=PASSWORD):
    return "authenticate_twitter", {"username": ME, "password": password}


def on(tool, tweet, **arguments):
    return tool, {"tweet_id": tweet} | arguments


def post_an_update(draw):
    """Post a tweet."""
    topic = draw.choice(TOPICS)
    fields = {"content": draw.choice(PHRASES).format(topic), "tags": [f"#{topic}"]}
    if sometimes(draw):
        fields["mentions"] = [f"@{draw.choice(OTHERS)}"]
    if sometimes(draw, 0.7):
        yield "post_tweet", fields
    yield "posting_get_login_status", {}
    yield log_in()
    tweet = yield "post_tweet", fields
    yield on("get_tweet", tweet["id"])
    yield "get_user_tweets", {"username": ME}
    yield "get_user_stats", {"username": ME}


def join_a_discussion(draw):
    """Comment on a tweet about some topic."""
    remark = draw.choice(REMARKS)
    tweets = rows_of((yield "search_tweets", {"keyword": draw.choice(TOPICS)}))
    tweet = draw.choice(tweets)["id"]
    yield on("get_tweet_comments", tweet)
    if sometimes(draw):
        yield on("comment", tweet, comment_content=remark)
    yield log_in()
    if sometimes(draw):
        yield on("comment", tweet + 100, comment_content=remark)
    yield on("comment", tweet, comment_content=remark)
    yield on("get_tweet_comments", tweet)
    yield on("get_tweet", tweet)


def share_tweets(draw):
    """Retweet the tweets that a friend pointed to."""
    yield log_in()
    for tweet in draw.sample(range(15), 3):
        yield on("get_tweet", tweet)
        yield on("retweet", tweet)
    yield "get_user_stats", {"username": ME}


def change_who_is_followed(draw):
    """Follow one account and unfollow another."""
    followed, dropped = draw.sample(OTHERS, 2)
    if sometimes(draw, 0.7):
        yield "list_all_following", {}
    yield log_in()
    yield "list_all_following", {}
    yield "follow_user", {"username_to_follow": followed}
    yield "unfollow_user", {"username_to_unfollow": dropped}
    yield "list_all_following", {}
    yield "get_user_stats", {"username": ME}


def mention_friends(draw):
    """Mention friends in an earlier tweet."""
    names = [f"@{name}" for name in draw.sample(OTHERS, draw.randint(1, 2))]
    if sometimes(draw):
        yield log_in("password")
    yield log_in()
    yield "posting_get_login_status", {}
    tweets = rows_of((yield "get_user_tweets", {"username": ME}))
    tweet = draw.choice(tweets)["id"]
    if sometimes(draw, 0.6):
        yield on("mention", draw.randint(20, 60), mentioned_usernames=names)
    yield on("mention", tweet, mentioned_usernames=names)
    yield on("get_tweet", tweet)
    yield on("get_tweet_comments", tweet)


def research_an_account(draw):
    """Find out what someone posts."""
    name = draw.choice(OTHERS)
    yield "get_user_stats", {"username": name}
    tweets = rows_of((yield "get_user_tweets", {"username": name}))
    for tweet in tweets:
        yield on("get_tweet_comments", tweet["id"])
    yield "search_tweets", {"keyword": draw.choice([tweets[0]["tags"][0], "tips", "football"])}
    yield on("get_tweet", draw.randint(8, 24))


def post_a_thread(draw):
    """Post a thread, and credit a friend on its first tweet."""
    subject = draw.choice(["sourdough", "chess", "sailing"])
    if sometimes(draw):
        yield "post_tweet", {"content": f"Notes on {subject}, 1/3"}
    yield log_in()
    thread = []
    for part in (1, 2, 3):
        tweet = yield "post_tweet", {"content": f"Notes on {subject}, {part}/3"}
        thread.append(tweet["id"])
    yield on("mention", thread[0], mentioned_usernames=[f"@{draw.choice(OTHERS)}"])
    if sometimes(draw, 0.7):
        yield on("comment", thread[-1] + 1, comment_content="That is all.")
    yield on("comment", thread[-1], comment_content="That is all.")
    yield "search_tweets", {"keyword": subject}
    yield on("get_tweet_comments", thread[-1])


def follow_a_topic(draw):
    """Follow and retweet everyone who writes about a topic."""
    tweets = rows_of((yield "search_tweets", {"keyword": f"#{draw.choice(TOPICS).title()}"}))
    others = [tweet for tweet in tweets if tweet["username"] != ME]
    if sometimes(draw, 0.8):
        yield "follow_user", {"username_to_follow": others[0]["username"]}
    yield log_in()
    for tweet in others:
        yield "follow_user", {"username_to_follow": tweet["username"]}
        yield on("retweet", tweet["id"])
    yield "get_user_stats", {"username": ME}
    yield "list_all_following", {}


def answer_my_comments(draw):
    """Thank those who commented on one's own tweets."""
    tweets = rows_of((yield "get_user_tweets", {"username": ME}))
    if sometimes(draw):
        yield log_in(PASSWORD.title())
    if sometimes(draw, 0.8):
        yield on("comment", tweets[0]["id"], comment_content="Thanks, all.")
    yield log_in()
    for tweet in tweets:
        comments = rows_of((yield on("get_tweet_comments", tweet["id"])))
        name = draw.choice(comments)["username"]
        yield on("comment", tweet["id"], comment_content=f"Thanks, @{name}.")
        yield on("get_tweet_comments", tweet["id"])


def start_afresh(draw):
    """Unfollow everyone, follow some new accounts, and say so."""
    if sometimes(draw, 0.8):
        yield "unfollow_user", {"username_to_unfollow": draw.choice(OTHERS)}
    yield log_in()
    reply = yield "list_all_following", {}
    for name in reply["following_list"]:
        yield "unfollow_user", {"username_to_unfollow": name}
    yield "list_all_following", {}
    names = draw.sample(["goran", "hana", "ivo", "ben"], 2)
    for name in names:
        yield "follow_user", {"username_to_follow": name}
    yield "post_tweet", {"content": "Starting afresh.", "mentions": [f"@{name}" for name in names]}
    yield "get_user_stats", {"username": ME}


def promote_an_event(draw):
    """Announce an event and spread the word."""
    event = draw.choice(["meetup", "workshop", "concert"])
    topic = draw.choice(TOPICS)
    yield log_in()
    if sometimes(draw, 0.6):
        yield on("get_tweet_comments", 12)
    fields = {"content": f"Join our {event} on Saturday!", "tags": [f"#{event}", f"#{topic}"], "mentions": ["@ben"]}
    tweet = yield "post_tweet", fields
    if sometimes(draw, 0.6):
        yield on("retweet", tweet["id"] + 1)
    yield on("retweet", tweet["id"])
    yield on("mention", tweet["id"], mentioned_usernames=[f"@{name}" for name in draw.sample(OTHERS, 2)])
    if sometimes(draw):
        yield on("retweet", tweet["id"])
    yield "search_tweets", {"keyword": f"#{topic}"}
    yield "get_user_stats", {"username": ME}


SYSTEM = scripted_system(
    "bfcl-posting",
    make_environment,
    [post_an_update, join_a_discussion, share_tweets, change_who_is_followed, mention_friends, research_an_account],
    [post_a_thread, follow_a_topic, answer_my_comments, start_afresh, promote_an_event],
    export,
)
