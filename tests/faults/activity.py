"""The fault run's site: it reads the feed by cursor, takes it by webhook, and has passing visitors."""

import time
from contextlib import AsyncExitStack, suppress
from dataclasses import replace

import httpx
import trio

from hubbub.client import open_client
from tests.faults.activity_checker import Records, Visit, check_activity, told_in
from tests.harness import API_KEY, TRUSTING_NO_ONE, make_token

HALL = "hall"
SETTLE_SECONDS = 90


class Activity:
    def __init__(self, receiver, chance):
        self.receiver, self._chance = receiver, chance
        self.visits, self._read = [], []
        self._clock_offset = time.time() - time.monotonic()
        self.settings = {
            "plugins__enable": ["activity"],
            "plugins__settings": {"activity": {"webhooks": [receiver.webhook()]}},
        }

    @property
    def feeds(self):
        pushed = zip(self.receiver.pages, self.receiver.times, strict=False)
        return {
            name: [each for page, arrived in pages for each in told_in(page, arrived, self._clock_offset)]
            for name, pages in (("cursor", self._read), ("webhook", pushed))
        }

    async def read(self, url):
        headers, after = {"Authorization": f"Bearer {API_KEY}"}, ""
        async with httpx.AsyncClient(headers=headers, timeout=10, verify=TRUSTING_NO_ONE) as http:
            while True:
                with suppress(httpx.HTTPError):
                    query = {"after": after, "limit": 1000, "wait": 2}
                    page = (await http.get(f"{url}/v1/activity", params=query)).raise_for_status().json()
                    self._read.append((page, time.monotonic()))
                    after = page["next"]
                await trio.sleep(0.1)

    async def disturb_receiver(self, stop):
        while not stop.is_set():
            await trio.sleep(1)
            self.receiver.status = 503 if self._chance.random() < 0.2 and not stop.is_set() else 204

    async def visit(self, url, stop):
        while not stop.is_set():
            user, began = f"visitor{len(self.visits)}", time.monotonic()
            async with AsyncExitStack() as tabs:
                for transport in self._chance.sample(
                    ["websocket", "stream", "poll"], self._chance.randint(1, 3)
                ):
                    tab = await tabs.enter_async_context(
                        open_client(url, [HALL], token=make_token(user), transport=transport)
                    )
                    await anext(tab)
                receipt = await tab.send(HALL, "hello")
            self.visits.append(Visit(user, receipt.get("id"), began, time.monotonic()))
            await trio.sleep(1)

    async def settle(self, last_line):
        """Waits for the last line, and for visitors to leave. If they never do, the check says so."""
        visitors = Records([], [], {}, self.visits)

        def is_settled(feed):
            return any(each.subject == last_line for each in feed) and not any(
                "never left" in fault for fault in check_activity(feed, visitors).faults
            )

        with trio.move_on_after(SETTLE_SECONDS):
            while not all(map(is_settled, self.feeds.values())):
                await trio.sleep(1)

    def records(self, sent, gifts, batches):
        spoken = [[(line.id, line.at) for line in sent if line.sender == user] for user in batches]
        spoken.append([(visit.line, visit.began) for visit in self.visits if visit.line])
        # A gift that the store lost is taken again under its id, perhaps behind its successor's first place.
        spoken += ([(id, gift.at) for id in gift.ids] for gift in gifts)
        orders = [[id for batch in own for id in batch.ids] for own in batches.values()]
        heard = {user: [batch.at for batch in own] for user, own in batches.items()}
        return Records(spoken, orders, heard, self.visits)

    def planted_errors_caught(self, records, attempts):
        """Each attempt spoils the feed in one place. Returns how many of each kind were caught."""
        feed = self.feeds["cursor"]
        said = {line for lines in records.spoken[: len(records.heard)] for line, _ in lines}
        lines = [each for each in feed if each.subject in said]
        joins = [each for each in feed if each.type == "join"]
        stayers = [each for each in joins if each.subject in records.heard]

        def followed_by(chosen, *more):
            return [new for each in feed for new in ((each, *more) if each is chosen else [each])]

        def lose(line):
            return [each for each in feed if each.id != line.id]

        def flap(join):
            busy = self._chance.choice(records.heard[join.subject])
            return followed_by(
                join, replace(join, type="leave", id="a", happened=busy), replace(join, id="b")
            )

        errors = {
            "a lost line": (lines, lose),
            "a late line": (lines, lambda line: [*lose(line), line]),
            "a second id": (lines, lambda line: followed_by(line, replace(line, id="a"))),
            "a second join": (joins, lambda join: followed_by(join, replace(join, id="a"))),
            "a false leave": (stayers, flap),
        }
        return {
            name: sum(
                bool(check_activity(spoil(chosen), records).faults)
                for chosen in self._chance.choices(candidates, k=attempts)
            )
            for name, (candidates, spoil) in errors.items()
        }
