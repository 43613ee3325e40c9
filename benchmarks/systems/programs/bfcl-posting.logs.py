# Model-written: by a frontier model that had the world's folder and nothing else. Only formatted since.
"""A small Twitter with one account that can log in. Tweets are numbered from 0 and never deleted."""

from nextstate import Observation, Table, Unknown, reveals, touches

ME = "ana"
PASSWORD = "ana-pass"

tables = {
    "tweets": Table(key="id", fields=["id", "username", "content", "tags", "mentions"]),
    "comments": Table(key="id", fields=["id", "items"]),
    "get_login_status": Table(rows=[{"login_status": False}]),
    "all_following": Table(fields=["following_list"]),
    "counter": Table(rows=[{"next_id": 12}]),
    # No reply lists these. The account starts with one retweet, and tweet 2 is "Already retweeted".
    "my_retweets": Table(rows=[{"ids": [2]}]),
    "others": Table(key="username", fields=["username", "following_count", "retweet_count"]),
    # Tweets that a search left out: all that is known of the text of a tweet that no reply shows.
    "misses": Table(key=("keyword", "id"), fields=["keyword", "id"]),
}


def _logged_in(state):
    return state["get_login_status"][()]["login_status"]


def _surely_logged_out(state):
    return state["get_login_status"].knows((), "login_status") and not _logged_in(state)


def _need_login(state):
    if not _logged_in(state):
        raise Unknown("no recording calls this tool while logged out")


def _refused(doing):
    return {"error": f"User not authenticated. Please authenticate before {doing}."}


def _not_found(id):
    return {"error": f"Tweet with ID {id} not found."}


def _next_id(state):
    return state["counter"][()]["next_id"]


def _exists(state, id):
    if not isinstance(id, int) or isinstance(id, bool):
        raise Unknown("the tweet id is not an integer")
    if state["tweets"].knows(id, "username"):
        return id in state["tweets"]
    return 0 <= id < _next_id(state)


def _strings(value):
    if not isinstance(value, list) or not all(isinstance(x, str) for x in value):
        raise Unknown("not a list of strings")


def _tweet(state, id):
    t = state["tweets"][id]
    return {f: t[f] for f in ["id", "username", "content", "tags", "mentions"]}


def _following(state):
    return state["all_following"][()]["following_list"]


def _ids_by(state, username):
    return sorted([t["id"] for t in state["tweets"].where(username=username)])


def authenticate_twitter(state, username: str, password: str):
    if username != ME:
        raise Unknown("no recording logs in as another user")
    if password == PASSWORD:
        state["get_login_status"][()] = {"login_status": True}
    return {"authentication_status": password == PASSWORD}


def comment(state, tweet_id: int, comment_content: str):
    if not _logged_in(state):
        return _refused("commenting")
    if not _exists(state, tweet_id):
        return _not_found(tweet_id)
    comments = state["comments"]
    if comments.knows(tweet_id, "items"):
        items = comments[tweet_id]["items"] + [{"username": ME, "content": comment_content}]
        comments[tweet_id] = {"id": tweet_id, "items": items}
    else:
        comments.forget(tweet_id)
    return {"comment_status": "Comment added successfully"}


def follow_user(state, username_to_follow: str):
    _need_login(state)
    if username_to_follow == ME:
        raise Unknown("no recording follows oneself")
    following = _following(state)
    if username_to_follow in following:
        return {"follow_status": False}
    state["all_following"][()] = {"following_list": following + [username_to_follow]}
    return {"follow_status": True}


def get_tweet(state, tweet_id: int):
    if not _exists(state, tweet_id):
        return _not_found(tweet_id)
    return _tweet(state, tweet_id)


def get_tweet_comments(state, tweet_id: int):
    if not _exists(state, tweet_id):
        raise Unknown("no recording reads the comments of a missing tweet")
    return [{"username": c["username"], "content": c["content"]} for c in state["comments"][tweet_id]["items"]]


def get_user_stats(state, username: str):
    if username == ME:
        following, retweets = len(_following(state)), len(state["my_retweets"][()]["ids"])
    else:
        user = state["others"][username]
        following, retweets = user["following_count"], user["retweet_count"]
    return {"tweet_count": len(_ids_by(state, username)), "following_count": following, "retweet_count": retweets}


def get_user_tweets(state, username: str):
    return [_tweet(state, id) for id in _ids_by(state, username)]


def list_all_following(state):
    if not _logged_in(state):
        return _refused("listing following")
    return {"following_list": _following(state)}


def mention(state, tweet_id: int, mentioned_usernames: list):
    _need_login(state)
    _strings(mentioned_usernames)
    if not _exists(state, tweet_id):
        return _not_found(tweet_id)
    tweets = state["tweets"]
    tweet = tweets[tweet_id]
    if tweet["username"] != ME:
        raise Unknown("no recording mentions on another user's tweet")
    merged = tweet["mentions"] + mentioned_usernames
    if len(set(merged)) == len(merged) and all(m.startswith("@") for m in merged):
        tweets[tweet_id] = tweet | {"mentions": merged}
    else:
        tweets.forget(tweet_id, "mentions")
    return {"mention_status": "Users mentioned successfully"}


def post_tweet(state, content: str, tags=[], mentions=[]):
    if not _logged_in(state):
        return _refused("posting")
    _strings(tags)
    _strings(mentions)
    id = _next_id(state)
    tweet = {"id": id, "username": ME, "content": content, "tags": tags, "mentions": mentions}
    state["tweets"][id] = tweet
    state["comments"][id] = {"id": id, "items": []}
    state["counter"][()] = {"next_id": id + 1}
    return tweet


def posting_get_login_status(state):
    return {"login_status": _logged_in(state)}


def retweet(state, tweet_id: int):
    _need_login(state)
    if not _exists(state, tweet_id):
        return _not_found(tweet_id)
    ids = state["my_retweets"][()]["ids"]
    if tweet_id in ids:
        return {"retweet_status": "Already retweeted"}
    state["my_retweets"][()] = {"ids": ids + [tweet_id]}
    return {"retweet_status": "Successfully retweeted"}


def search_tweets(state, keyword: str):
    word = keyword.lower()
    found = []
    for id in range(_next_id(state)):
        if not state["tweets"].knows(id, "content", "tags") and state["misses"].known(keyword=keyword, id=id):
            continue
        t = state["tweets"][id]
        if keyword in t["content"] or keyword in t["tags"]:
            found.append(_tweet(state, id))
        elif word in t["content"].lower() or any(word in tag.lower() for tag in t["tags"]):
            raise Unknown("no recording settles a match in another case, or on part of a tag")
    return found


def unfollow_user(state, username_to_unfollow: str):
    _need_login(state)
    following = _following(state)
    if username_to_unfollow not in following:
        return {"unfollow_status": False}
    state["all_following"][()] = {"following_list": [u for u in following if u != username_to_unfollow]}
    return {"unfollow_status": True}


@reveals("authenticate_twitter")
def _authenticated(state, reply, args):
    if not reply.is_error and reply.value["authentication_status"]:
        state["get_login_status"].reveal((), {"login_status": True})


@reveals("posting_get_login_status")
def _status_shown(state, reply, args):
    if not reply.is_error:
        state["get_login_status"].reveal((), reply.value)


@reveals("get_tweet", "post_tweet")
def _tweet_shown(state, reply, args):
    if not reply.is_error:
        state["tweets"].reveal(reply.value["id"], reply.value)


@reveals("post_tweet")
def _posted(state, reply, args):
    if not reply.is_error:
        id = reply.value["id"]
        state["counter"].reveal((), {"next_id": id + 1})
        state["comments"].reveal(id, {"id": id, "items": []})


@reveals("get_tweet", "get_tweet_comments", "comment", "mention", "retweet")
def _tweet_missing(state, reply, args):
    if reply.is_error and "not found" in reply.text and isinstance(args.get("tweet_id"), int):
        state["tweets"].reveal_missing(args["tweet_id"])


@reveals("get_user_tweets", "search_tweets")
def _tweets_shown(state, reply, args):
    if reply.is_error or not isinstance(reply.value, list):
        return
    ids = [t["id"] for t in reply.value]
    for t in reply.value:
        state["tweets"].reveal(t["id"], t)
    if "username" in args:
        state["tweets"].reveal_keys(ids, username=args["username"])
    elif state["counter"].knows((), "next_id"):
        for id in range(_next_id(state)):
            if id not in ids:
                state["misses"].reveal((args["keyword"], id), {"keyword": args["keyword"], "id": id})


@reveals("get_tweet_comments")
def _comments_shown(state, reply, args):
    if not reply.is_error and isinstance(reply.value, list):
        state["comments"].reveal(args["tweet_id"], {"id": args["tweet_id"], "items": reply.value})


@reveals("list_all_following")
def _following_shown(state, reply, args):
    if not reply.is_error:
        state["all_following"].reveal((), reply.value)


@reveals("get_user_stats")
def _stats_shown(state, reply, args):
    if not reply.is_error and args["username"] != ME:
        state["others"].reveal(
            args["username"],
            {
                "username": args["username"],
                "following_count": reply.value["following_count"],
                "retweet_count": reply.value["retweet_count"],
            },
        )


@touches("follow_user", "unfollow_user")
def _following_touched(state, args):
    if not _surely_logged_out(state):
        state["all_following"].forget((), "following_list")


@touches("retweet")
def _retweets_touched(state, args):
    if not _surely_logged_out(state):
        state["my_retweets"].forget((), "ids")


@touches("mention")
def _mentions_touched(state, args):
    if isinstance(args.get("tweet_id"), int):
        state["tweets"].forget(args["tweet_id"], "mentions")
