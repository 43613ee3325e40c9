# Model-written: by a frontier model that had the world's folder and nothing else. Only formatted since.
"""The behaviour of this world. AGENTS.md describes the interface."""

from nextstate import Observation, Table, Unknown, reveals, touches

tables = {
    "tweets": Table(key="id"),
    "comments": Table(key="#"),
    "retweets": Table(key=("username", "tweet_id")),
    "following": Table(key="username"),
    "account": Table(),
}


def _account(state):
    return state["account"][()]


def _set_account(state, fields):
    state["account"][()] = _account(state) | fields


def _not_logged_in(doing):
    return {"error": f"User not authenticated. Please authenticate before {doing}."}


def _need_login(state):
    if not _account(state)["authenticated"]:
        raise Unknown("refused without a login, in words that nobody recorded", wording_only=True)


def _exists(state, tweet_id):
    if not isinstance(tweet_id, int) or isinstance(tweet_id, bool):
        raise Unknown("no recording has a tweet id that is not an integer")
    return tweet_id in state["tweets"]


def _not_found(tweet_id):
    return {"error": f"Tweet with ID {tweet_id} not found."}


def _tweet(t):
    return {f: t[f] for f in ["id", "username", "content", "tags", "mentions"]}


def authenticate_twitter(state, username: str, password: str):
    account = _account(state)
    ok = username == account["username"] and password == account["password"]
    if ok:
        _set_account(state, {"authenticated": True})
    return {"authentication_status": ok}


def comment(state, tweet_id: int, comment_content: str):
    account = _account(state)
    if not account["authenticated"]:
        return _not_logged_in("commenting")
    if not _exists(state, tweet_id):
        return _not_found(tweet_id)
    n = len(state["comments"]) + 1
    state["comments"][n] = {"#": n, "tweet_id": tweet_id, "username": account["username"], "content": comment_content}
    return {"comment_status": "Comment added successfully"}


def follow_user(state, username_to_follow: str):
    _need_login(state)
    if username_to_follow in state["following"]:
        return {"follow_status": False}
    state["following"][username_to_follow] = {"username": username_to_follow}
    return {"follow_status": True}


def get_tweet(state, tweet_id: int):
    if not _exists(state, tweet_id):
        return _not_found(tweet_id)
    return _tweet(state["tweets"][tweet_id])


def get_tweet_comments(state, tweet_id: int):
    if not _exists(state, tweet_id):
        # Every other tool that takes a tweet id refuses in these words.
        return _not_found(tweet_id)
    return [{"username": c["username"], "content": c["content"]} for c in state["comments"].where(tweet_id=tweet_id)]


def get_user_stats(state, username: str):
    return {
        "tweet_count": len(state["tweets"].where(username=username)),
        "following_count": len(state["following"]) if username == _account(state)["username"] else 0,
        "retweet_count": len(state["retweets"].where(username=username)),
    }


def get_user_tweets(state, username: str):
    return [_tweet(t) for t in state["tweets"].where(username=username)]


def list_all_following(state):
    if not _account(state)["authenticated"]:
        return _not_logged_in("listing following")
    return {"following_list": list(state["following"].keys())}


def mention(state, tweet_id: int, mentioned_usernames: list):
    if not _account(state)["authenticated"]:
        raise Unknown("no recording shows whether mention needs a login")
    if not _exists(state, tweet_id):
        return _not_found(tweet_id)
    if not isinstance(mentioned_usernames, list):
        raise Unknown("the names are not a list")
    tweet = state["tweets"][tweet_id]
    names = tweet["mentions"] + mentioned_usernames
    state["tweets"][tweet_id] = tweet | {"mentions": names}
    if len(set(names)) < len(names):
        # No recording shows whether a repeated name is kept.
        state["tweets"].forget(tweet_id, "mentions")
    return {"mention_status": "Users mentioned successfully"}


def post_tweet(state, content: str, tags=[], mentions=[]):
    account = _account(state)
    if not account["authenticated"]:
        return _not_logged_in("posting")
    if not isinstance(tags, list) or not isinstance(mentions, list):
        raise Unknown("tags or mentions are not a list")
    n = account["tweet_counter"]
    tweet = {
        "id": n,
        "username": account["username"],
        "content": content,
        "tags": list(tags),
        "mentions": list(mentions),
    }
    state["tweets"][n] = tweet
    _set_account(state, {"tweet_counter": n + 1})
    return tweet


def posting_get_login_status(state):
    return {"login_status": _account(state)["authenticated"]}


def retweet(state, tweet_id: int):
    _need_login(state)
    if not _exists(state, tweet_id):
        return _not_found(tweet_id)
    me = _account(state)["username"]
    if (me, tweet_id) in state["retweets"]:
        return {"retweet_status": "Already retweeted"}
    state["retweets"][(me, tweet_id)] = {"username": me, "tweet_id": tweet_id}
    return {"retweet_status": "Successfully retweeted"}


def search_tweets(state, keyword: str):
    low = keyword.lower()
    found = []
    for t in state["tweets"].values():
        if keyword in t["content"] or keyword in t["tags"]:
            found.append(_tweet(t))
        elif low in t["content"].lower() or any([low in tag.lower() for tag in t["tags"]]):
            raise Unknown("no recording shows whether another case, or a part of a tag, matches")
    return found


def unfollow_user(state, username_to_unfollow: str):
    _need_login(state)
    if username_to_unfollow not in state["following"]:
        return {"unfollow_status": False}
    del state["following"][username_to_unfollow]
    return {"unfollow_status": True}


@touches("mention")
def _mention_touches(state, args):
    state["tweets"].forget(args["tweet_id"], "mentions")


@reveals("authenticate_twitter", "posting_get_login_status")
def _login_shown(state, reply, args):
    if reply.is_error:
        return
    if "login_status" in reply.value:
        state["account"].reveal_fields((), {"authenticated": reply.value["login_status"]})
    elif reply.value.get("authentication_status"):
        state["account"].reveal_fields(
            (), {"authenticated": True, "username": args["username"], "password": args["password"]}
        )


@reveals("comment", "follow_user", "list_all_following", "post_tweet", "retweet", "unfollow_user")
def _login_implied(state, reply, args):
    if not reply.is_error:
        state["account"].reveal_fields((), {"authenticated": True})
    elif "User not authenticated" in reply.text:
        state["account"].reveal_fields((), {"authenticated": False})


@reveals("get_tweet", "get_tweet_comments", "comment", "mention", "retweet")
def _missing_shown(state, reply, args):
    if reply.is_error and "Tweet with ID" in reply.text and isinstance(args.get("tweet_id"), int):
        state["tweets"].reveal_missing(args["tweet_id"])


@reveals("get_tweet", "post_tweet")
def _tweet_shown(state, reply, args):
    if not reply.is_error:
        state["tweets"].reveal(reply.value["id"], reply.value)
        if "content" in args:
            state["account"].reveal_fields((), {"tweet_counter": reply.value["id"] + 1})


@reveals("get_user_tweets", "search_tweets")
def _tweets_shown(state, reply, args):
    if not reply.is_error:
        for t in reply.value:
            state["tweets"].reveal(t["id"], t)
        if "username" in args:
            state["tweets"].reveal_keys([t["id"] for t in reply.value], username=args["username"])


@reveals("list_all_following")
def _following_shown(state, reply, args):
    if not reply.is_error:
        state["following"].reveal_keys(reply.value["following_list"])
        for name in reply.value["following_list"]:
            state["following"].reveal(name, {"username": name})


@reveals("follow_user")
def _followed(state, reply, args):
    if not reply.is_error:
        state["following"].reveal(args["username_to_follow"], {"username": args["username_to_follow"]})


@reveals("unfollow_user")
def _unfollowed(state, reply, args):
    if not reply.is_error:
        state["following"].reveal_missing(args["username_to_unfollow"])


@reveals("retweet")
def _retweeted(state, reply, args):
    if not reply.is_error and state["account"].knows((), "username"):
        me = _account(state)["username"]
        state["retweets"].reveal((me, args["tweet_id"]), {"username": me, "tweet_id": args["tweet_id"]})
