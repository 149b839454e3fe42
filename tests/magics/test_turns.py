"""Turns belong to cells, and a model is only ever changed on purpose."""

import pytest

from tests.support.replies import SIGNATURE, Say
from tests.support.server import KEY, Server, failure


def questions(request):
    return [text for role, text in request.turns if role == "user"]


@pytest.fixture
def private(kernel):
    server = Server()
    kernel.run(f"%env PRIVATE_BASE_URL={server.url}")
    yield server
    server.stop()


def test_edit_delete_and_add(kernel, gateway):
    for cell in "abc":
        kernel.run(f"%%chat\n{cell}", cell)
    kernel.run("%%chat\nedited", "a")
    assert questions(gateway.requests[-1]) == ["edited"]
    kernel.run("%%chat\nd", "d", deleted=["b"])
    assert questions(gateway.requests[-1]) == ["edited", "c", "d"]


@pytest.mark.parametrize("now_holds", ["1 + 1", "1 / 0", "%%chat --bad\nx", "  "])
def test_running_a_cell_again_removes_its_turns_whatever_it_holds(kernel, gateway, now_holds):
    kernel.run("%chat one\n%chat two", "a")
    kernel.run("%chat three", "b")
    assert questions(gateway.requests[-1]) == ["one", "two", "three"]
    kernel.run(now_holds, "a", ok=None)
    kernel.run("%chat four", "c")
    assert questions(gateway.requests[-1]) == ["three", "four"]


def test_a_turn_in_the_loading_cell_or_under_another_magic_belongs_to_its_cell(kernel, gateway):
    for _ in range(2):
        kernel.run("%reload_ext nbllm\n%chat one?", "a")
        kernel.run("%%capture\n%chat two?", "b")
    kernel.run("%chat three", "c")
    assert questions(gateway.requests[-1]) == ["one?", "two?", "three"]


def test_cells_are_still_followed_after_an_error_that_cannot_be_shown(kernel, gateway):
    kernel.run("class Odd(Exception):\n    def __str__(self): 1 / 0\nraise Odd", "a", ok=False)
    kernel.run("%chat one", "b")
    kernel.run("%chat edited", "b")
    assert questions(gateway.requests[-1]) == ["edited"]


def test_new_is_a_boundary_that_belongs_to_its_cell(kernel, gateway):
    kernel.run("%chat -m gw/beta -s Pirate. one", "a")
    gateway.script(failure(400, "No"))
    kernel.run("%chat --new two", "b", ok=False)
    kernel.run("%chat three", "c")
    assert gateway.requests[-1].turns == [("user", "three")]
    assert gateway.requests[-1].json["model"] == "beta"
    kernel.run("%chat four", "d", deleted=["b"])
    assert questions(gateway.requests[-1]) == ["one", "three", "four"]
    kernel.run("%chat --new", "e")
    kernel.run("%chat five", "f")
    assert questions(gateway.requests[-1]) == ["five"]


def test_sessions_are_apart(kernel, gateway):
    kernel.run("%chat one")
    kernel.run("%chat --session side -m gw/beta two")
    kernel.run("%chat three")
    kernel.run("%chat --session side four")
    assert [(r.json["model"], questions(r)) for r in gateway.requests[2:]] == [
        ("alpha", ["one", "three"]),
        ("beta", ["two", "four"]),
    ]


def test_an_edit_voids_the_signed_reasoning_of_later_turns_only(server, start_kernel):
    kernel = start_kernel(ANTHROPIC_BASE_URL=server.url, ANTHROPIC_API_KEY=KEY)
    kernel.run("%load_ext nbllm\n%config Nbllm.model = 'anthropic/claude-x'")
    server.default = Say("Yes", reasoning="Hm")
    for cell in "abc":
        kernel.run(f"%chat {cell}", cell)
    kernel.run("%chat a", "a")
    kernel.run("%chat d", "d")
    assert server.requests[-1].body.count(SIGNATURE.encode()) == 3
    kernel.run("%chat edited", "b")
    kernel.run("%chat e", "e")
    signed = [SIGNATURE in str(turn) for turn in server.requests[-1].json["messages"][1::2]]
    assert signed == [True, True, False, False]


def test_the_order_in_which_a_model_is_chosen(kernel, gateway):
    for code in [
        "%config Nbllm.model = 'gw/configured'\n%chat 1",
        "%chat -m gw/named 2",
        "%chat 3",
        "%models --use gw/used\n%chat 4",
        "%chat -m gw/last 5",
        "%chat 6",
    ]:
        kernel.run(code)
    asked = [request.json["model"] for request in gateway.requests]
    assert asked == ["configured", "named", "named", "used", "last", "last"]


def test_deleting_or_editing_a_cell_never_changes_the_provider(kernel, gateway, private):
    kernel.run("%chat -m private/x secret", "a")
    kernel.run("%chat more", "b")
    kernel.run("%chat secret, edited", "a")
    kernel.run("%chat more, edited", "b", deleted=["a"])
    kernel.run("%chat last", "c")
    assert not gateway.requests
    assert questions(private.requests[-1]) == ["more, edited", "last"]


def test_running_an_old_cell_again_does_not_undo_a_later_choice(kernel, gateway, private):
    kernel.run("%chat -m gw/beta one", "a")
    kernel.run("%models --use private/x\n%chat secret", "b")
    kernel.run("%chat -m gw/beta one, edited", "a")
    kernel.run("%chat more", "c")
    kernel.run("%chat more, edited", "c", deleted=["b"])
    assert [questions(request) for request in gateway.requests] == [["one"], ["one, edited"]]
    assert len(private.requests) == 3


def test_a_model_named_in_an_edit_holds_for_the_turns_after_it(kernel, gateway, private):
    kernel.run("%chat one", "a")
    kernel.run("%chat two", "b")
    kernel.run("%chat -m private/x secret", "a")
    kernel.run("%chat three", "c")
    assert questions(private.requests[-1]) == ["secret", "two", "three"]
    assert len(gateway.requests) == 2
