"""What timelines should hold, in the plainest terms."""

from collections import defaultdict


class Model:
    def __init__(self, backfill):
        self.backfill = backfill
        self.authors = {}
        self.outboxes = defaultdict(list)
        self.follows = defaultdict(dict)
        """For each follower and author, the posts that were too old when the follow began."""

    def follow(self, follower, author):
        theirs = self.outboxes[author]
        self.follows[follower].setdefault(author, set(theirs[: max(len(theirs) - self.backfill, 0)]))

    def unfollow(self, follower, author):
        self.follows[follower].pop(author, None)

    def post(self, author, post):
        self.authors[post] = author
        self.outboxes[author].append(post)

    def delete(self, post):
        self.outboxes[self.authors.pop(post)].remove(post)

    def inbox(self, user):
        follows = self.follows[user].items()
        posts = [post for author, old in follows for post in self.outboxes[author] if post not in old]
        return sorted(posts, key=int)
