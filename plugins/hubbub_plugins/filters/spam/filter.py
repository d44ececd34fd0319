"""Applies the models in force to a line."""

from hubbub import Flag, Hold, Message, Reject, Rulebook, Verdict

from .rules import SpamRules


class SpamFilter:
    def __init__(self, rulebook: Rulebook[SpamRules], exempt_privileged: bool) -> None:
        self._rulebook = rulebook
        self._exempt_privileged = exempt_privileged

    def check(self, message: Message) -> Verdict:
        editions = self._rulebook.for_room(message.room)
        if not editions or (self._exempt_privileged and message.privileged):
            return None
        enforced = []
        for edition in editions:
            judgement = edition.rules.model.judge(message.text)
            if judgement.features and (hit := edition.rules.policy.decide(message.room, judgement.posterior)):
                if not message.rehearsal:
                    self._rulebook.count(edition, hit.category)
                if not edition.trial:
                    enforced.append((hit, edition, judgement))
        if not enforced:
            return None
        hit, edition, judgement = max(enforced, key=lambda each: each[0].rank)
        words = edition.rules.model.deciding_words(judgement, hit.category) or ["(the line as a whole)"]
        causes = [edition.cause(word, hit.category) for word in words]
        if hit.action == "reject":
            return Reject("spam", causes=causes)
        if hit.action == "hold":
            return Hold("spam", causes=causes)
        return Flag("spam", causes=causes)
