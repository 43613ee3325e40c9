# Model-written: by a frontier model that had the world's folder and nothing else. Only formatted since.
"""A small Twitter with one account. AGENTS.md describes the interface."""

from nextstate import Table, Unknown, reveals, touches

tables = {
    "tweets": Table(key="id", fields=["id", "username", "content", "tags", "mentions"]),
    "comments": Table(key="#"),
    "retweets": Table(key=("username", "tweet_id")),
    "following": Table(key="username"),
    "account": Table(fields=["username", "password", "authenticated", "tweet_counter"]),
}


def _account(state):
    return state["account"][()]


def _logged_in(state):
    return _account(state)["authenticated"]


def _need_login(state):
    if not _logged_in(state):
        raise Unknown("no recording calls this tool while logged out")


def _refusal(doing):
    return {"error": f"User not authenticated. Please authenticate before {doing}."}


def _not_found(tweet_id):
    return {"error": f"Tweet with ID {tweet_id} not found."}


def _typed(value, kind):
    if not isinstance(value, kind) or isinstance(value, bool):
        raise Unknown("no recording has an argument of this type")


def _exists(state, tweet_id):
    _typed(tweet_id, int)
    return tweet_id in state["tweets"]


def _shown(tweet):
    return {f: tweet[f] for f in ("id", "username", "content", "tags", "mentions")}


def authenticate_twitter(state, username: str, password: str):
    account = _account(state)
    ok = username == account["username"] and password == account["password"]
    if ok:
        state["account"][()] = account | {"authenticated": True}
    return {"authentication_status": ok}


def comment(state, tweet_id: int, comment_content: str):
    if not _logged_in(state):
        return _refusal("commenting")
    if not _exists(state, tweet_id):
        return _not_found(tweet_id)
    n = len(state["comments"]) + 1
    state["comments"][n] = {
        "#": n,
        "tweet_id": tweet_id,
        "username": _account(state)["username"],
        "content": comment_content,
    }
    return {"comment_status": "Comment added successfully"}


def follow_user(state, username_to_follow: str):
    _need_login(state)
    if username_to_follow == _account(state)["username"]:
        raise Unknown("no recording follows the account itself")
    if username_to_follow in state["following"]:
        return {"follow_status": False}
    state["following"][username_to_follow] = {"username": username_to_follow}
    return {"follow_status": True}


def get_tweet(state, tweet_id: int):
    if not _exists(state, tweet_id):
        return _not_found(tweet_id)
    return _shown(state["tweets"][tweet_id])


def get_tweet_comments(state, tweet_id: int):
    if not _exists(state, tweet_id):
        raise Unknown("no recording asks for the comments of a missing tweet")
    return [{"username": c["username"], "content": c["content"]} for c in state["comments"].where(tweet_id=tweet_id)]


def get_user_stats(state, username: str):
    mine = username == _account(state)["username"]
    return {
        "tweet_count": len(state["tweets"].where(username=username)),
        "following_count": len(state["following"]) if mine else 0,
        "retweet_count": len(state["retweets"].where(username=username)),
    }


def get_user_tweets(state, username: str):
    return [_shown(t) for t in state["tweets"].where(username=username)]


def list_all_following(state):
    if not _logged_in(state):
        return _refusal("listing following")
    return {"following_list": list(state["following"].keys())}


def mention(state, tweet_id: int, mentioned_usernames: list):
    _need_login(state)
    _typed(mentioned_usernames, list)
    if not _exists(state, tweet_id):
        return _not_found(tweet_id)
    tweet = state["tweets"][tweet_id]
    mentions = tweet["mentions"] + mentioned_usernames
    state["tweets"][tweet_id] = tweet | {"mentions": mentions}
    if len(set(mentions)) < len(mentions):
        # No recording shows whether a repeated mention is kept.
        state["tweets"].forget(tweet_id, "mentions")
    return {"mention_status": "Users mentioned successfully"}


def post_tweet(state, content: str, tags=[], mentions=[]):
    if not _logged_in(state):
        return _refusal("posting")
    _typed(tags, list)
    _typed(mentions, list)
    account = _account(state)
    n = account["tweet_counter"]
    tweet = {"id": n, "username": account["username"], "content": content, "tags": tags, "mentions": mentions}
    state["tweets"][n] = tweet
    state["account"][()] = account | {"tweet_counter": n + 1}
    return tweet


def posting_get_login_status(state):
    return {"login_status": _logged_in(state)}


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
    _typed(keyword, str)
    word = keyword.lower()
    found = []
    for tweet in state["tweets"].values():
        tags = [t.lower() for t in tweet["tags"]]
        if word in tweet["content"].lower() or word in tags:
            found.append(_shown(tweet))
        elif any(word in t for t in tags):
            raise Unknown("no recording shows whether part of a tag matches")
    return found


def unfollow_user(state, username_to_unfollow: str):
    _need_login(state)
    if username_to_unfollow not in state["following"]:
        return {"unfollow_status": False}
    del state["following"][username_to_unfollow]
    return {"unfollow_status": True}


def _known_logged_out(state):
    return state["account"].knows((), "authenticated") and not _logged_in(state)


@touches("follow_user", "unfollow_user")
def _following_touched(state, args):
    if not _known_logged_out(state):
        state["following"].forget(args.get("username_to_follow", args.get("username_to_unfollow")))


@touches("retweet")
def _retweets_touched(state, args):
    if not _known_logged_out(state):
        state["retweets"].may_grow()


@touches("mention")
def _mentions_touched(state, args):
    tweet_id = args.get("tweet_id")
    if isinstance(tweet_id, int):
        state["tweets"].forget(tweet_id, "mentions")
    else:
        state["tweets"].forget_all("mentions")


@reveals("authenticate_twitter", "posting_get_login_status")
def _login_shown(state, reply, args):
    if reply.is_error:
        return
    if "login_status" in reply.value:
        state["account"].reveal_fields((), {"authenticated": reply.value["login_status"]})
    elif reply.value["authentication_status"]:
        state["account"].reveal_fields((), {"authenticated": True})


@reveals("comment", "post_tweet", "list_all_following", "retweet", "mention", "get_tweet")
def _refusal_shown(state, reply, args):
    if not reply.is_error:
        return
    if "User not authenticated" in reply.text:
        state["account"].reveal_fields((), {"authenticated": False})
    elif "Tweet with ID" in reply.text and isinstance(args.get("tweet_id"), int):
        state["tweets"].reveal_missing(args["tweet_id"])


@reveals("get_tweet")
def _tweet_shown(state, reply, args):
    if not reply.is_error:
        state["tweets"].reveal(reply.value["id"], reply.value)


@reveals("post_tweet")
def _post_shown(state, reply, args):
    if not reply.is_error:
        state["tweets"].reveal(reply.value["id"], reply.value)
        state["account"].reveal_fields((), {"tweet_counter": reply.value["id"] + 1})


@reveals("get_user_tweets", "search_tweets")
def _tweets_shown(state, reply, args):
    if reply.is_error:
        return
    for tweet in reply.value:
        state["tweets"].reveal(tweet["id"], tweet)
    if "username" in args:
        state["tweets"].reveal_keys([t["id"] for t in reply.value], username=args["username"])


@reveals("list_all_following")
def _following_shown(state, reply, args):
    if not reply.is_error:
        for name in reply.value["following_list"]:
            state["following"].reveal(name, {"username": name})
        state["following"].reveal_keys(reply.value["following_list"])


@reveals("follow_user")
def _follow_shown(state, reply, args):
    if not reply.is_error and reply.value["follow_status"]:
        name = args["username_to_follow"]
        state["following"].reveal(name, {"username": name})


@reveals("unfollow_user")
def _unfollow_shown(state, reply, args):
    if not reply.is_error:
        state["following"].reveal_missing(args["username_to_unfollow"])
