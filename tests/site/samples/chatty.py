"""Takes commands from viewers, and has frames of its own for them."""

from hubbub import CommandHandler, Refusal, RoomCommand, hookimpl


class Wave(RoomCommand, tag="wave"):
    to: str


class Nod(RoomCommand, tag="nod"):
    how: str = "well"


@hookimpl
def viewer_commands(node):
    async def wave(command, sender):
        await node.tell(command.to, {"from": sender.user, "type": "wave", "room": command.room})
        await node.greet_again(command.to)

    def nod(command, sender):
        if command.how == "fatally":
            raise ZeroDivisionError
        if command.how != "well":
            raise Refusal("bad_nod", "nod well")

    def greet(viewer, again):
        return {"type": "welcome", "again": again} if viewer.user.startswith("dear-") else None

    node.greet(greet)
    return [CommandHandler(Wave, wave), CommandHandler(Nod, nod, per_second=0.01, burst=5, receipt=False)]
