"""`backtrail gdb -i=dap`, driven as an editor drives it."""

import json

import pytest

from full_recordings import needs_values, record_full
from remote import SETTINGS, Piped, major_version
from support import BACKTRAIL, TOP, need

pytestmark = needs_values
SHOP = TOP / "doc" / "examples" / "shop.c"
ORDERS = ["+3", "-4"]


class Editor(Piped):
    """A client of the Debug Adapter Protocol."""

    def __init__(self, *operands):
        if major_version(need("gdb")) < 16:
            pytest.skip("this needs GDB 16 or later in $GDB")
        super().__init__(BACKTRAIL, "gdb", *SETTINGS, "-i=dap", *operands)
        self.sent = 0

    def send(self, command, **arguments):
        self.sent += 1
        body = json.dumps({"seq": self.sent, "type": "request", "command": command,
                           "arguments": arguments}).encode()
        self.process.stdin.write(b"Content-Length: %d\r\n\r\n%s" % (len(body), body))
        self.process.stdin.flush()
        return self.sent

    def take(self, member, value):
        """The body of the oldest such message that has not been taken."""
        while not (found := [each for each in self.unread if each.get(member) == value]):
            header = self.process.stdout.readline()
            assert header.startswith(b"Content-Length: "), (header, self.unread)
            self.process.stdout.readline()
            self.unread.append(json.loads(self.process.stdout.read(int(header.split()[1]))))
        self.unread.remove(found[0])
        assert found[0].get("success", True), found[0]
        return found[0].get("body")

    def ask(self, command, **arguments):
        return self.take("request_seq", self.send(command, **arguments))

    def start(self, breakpoints, **arguments):
        assert self.ask("initialize", adapterID="backtrail")["supportsStepBack"]
        launch = self.send("launch", **arguments)
        self.take("event", "initialized")
        self.break_at(*breakpoints)
        self.ask("configurationDone")
        self.take("request_seq", launch)
        return self.stop()

    def break_at(self, *lines):
        self.ask("setBreakpoints", source={"path": str(SHOP)},
                 breakpoints=[{"line": line} for line in lines])

    def stop(self):
        """The function and the line of the next stop."""
        self.thread = self.take("event", "stopped")["threadId"]
        self.frame = self.ask("stackTrace", threadId=self.thread)["stackFrames"][0]
        return self.frame["name"], self.frame["line"]

    def move(self, command, **arguments):
        self.ask(command, threadId=self.thread, **arguments)
        return self.stop()

    def variables(self):
        return {variable["name"]: variable["value"]
                for scope in self.ask("scopes", frameId=self.frame["id"])["scopes"]
                if scope["name"] != "Registers"
                for variable in self.ask("variables", variablesReference=scope[
                    "variablesReference"])["variables"]}

    def evaluate(self, expression):
        return self.ask("evaluate", expression=expression, frameId=self.frame["id"],
                        context="watch")["result"]


@pytest.mark.parametrize("is_saved", [False, True], ids=["live", "saved"])
def test_an_editor_steps_backwards_and_sees_past_variables(compile_once, tmp_path, is_saved):
    shop = compile_once("gcc", SHOP, ("-g",))
    operands = ["--", record_full(shop, tmp_path, *ORDERS)] if is_saved else []
    with Editor(*operands) as editor:
        if is_saved:
            editor.start([])
        else:
            assert editor.start([33], program=str(shop), args=ORDERS) == ("close_shop", 33)
        editor.break_at(17)
        assert editor.move("reverseContinue") == ("take_back", 17)
        assert (editor.variables()["count"], editor.evaluate("stock")) == ("4", "11")
        assert editor.move("stepBack") == ("take_back", 16)
        assert editor.move("stepBack") == ("take_back", 15)
        assert editor.evaluate("stock") == "7"
        assert editor.move("next") == ("take_back", 16)
        assert editor.evaluate("stock") == "11"

        address = editor.frame["instructionPointerReference"]
        assert editor.move("stepBack", granularity="instruction") == ("take_back", 15)
        assert editor.move("next", granularity="instruction") == ("take_back", 16)
        assert editor.frame["instructionPointerReference"] == address
        editor.ask("disconnect")
        assert editor.process.wait() == 0
