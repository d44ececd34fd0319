"""`hubbub`, with bugs planted in it that the word `bug` sets off."""

from hubbub.cli import main
from hubbub.intake.ingress import Ingress
from hubbub.rooms.open_rooms import Rooms
from hubbub.sessions.identities import Identities
from hubbub.store.log import Logs


def plant(owner, name, is_set_off):
    sound = getattr(owner, name)

    def buggy(self, *arguments, **options):
        if is_set_off(*arguments, *options.values()):
            raise ZeroDivisionError("planted")
        return sound(self, *arguments, **options)

    setattr(owner, name, buggy)


if __name__ == "__main__":
    plant(Identities, "identify", lambda arrival: arrival.token == "bug")
    plant(Rooms, "enter", lambda room, *_: room == "bug")
    plant(Logs, "history", lambda room, *_: room == "bug")
    plant(Ingress, "check", lambda message, *_: message.text == "bug")
    main(prog_name="hubbub")
