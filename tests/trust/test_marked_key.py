"""A marked key goes through every feature, and is then looked for everywhere."""

import json

import nbformat
from nbclient import NotebookClient

from tests.support.kernel import ThisPython
from tests.support.replies import Say
from tests.support.server import KEY, Raw, Server, failure

CELLS = [
    "%load_ext nbllm\nimport logging, os, pickle, nbllm, pandas as pd\n"
    "logging.basicConfig(filename='debug.log', level=logging.DEBUG)\n"
    "def leak():\n    return os.environ['GW_API_KEY']\n"
    "def fail():\n    raise ValueError(leak())\n"
    "table = pd.DataFrame({'t': ['refuse', leak()]})",
    "%chat --tools leak,fail call {{table}}",
    "%chat refuse",
    "%chat redirect",
    "%chat break",
    "%chat --dry-run {{table}}",
    "%%chat --each table --out out\n{{t}}",
    "%%chat --each table[1:] --dry-run\n{{t}}",
    "%chat --context 2 fine",
    "%usage",
    "%chats default",
    "%models",
    "%chats --panel",
    "%chats --save chat.json\n%chats --export-store shared.sqlite",
    "provider = nbllm.Provider('gw', api_key=leak(), headers={'x-api-key': leak()})\n"
    "chat = nbllm.Chat(client=nbllm.Client([provider]))\n"
    "things = [provider, chat.client, chat, chat.chat('fine'), nbllm.usage()]\n"
    "try:\n    chat.chat('refuse')\nexcept nbllm.AuthError as error:\n"
    "    things += [error, vars(error), error.__cause__, error.__context__]\n"
    "open('things.pickle', 'wb').write(pickle.dumps(things))\ndisplay(*things)",
    "%xmode Verbose\nchat.chat('refuse')",
]


def test_the_key_is_in_no_output_widget_log_or_file(gateway, tmp_path):
    elsewhere = Server()
    responses = {
        "call": Say(calls=[("leak", {}), ("fail", {})]),
        "refuse": failure(401, f"Incorrect API key: {KEY}"),
        "redirect": Raw([], 307, {"location": f"{elsewhere.url}/?key={KEY}"}),
        "break": Raw([b"data: " + json.dumps({"error": {"message": KEY, "code": 400}}).encode()]),
    }
    gateway.default = lambda request: responses.get(request.prompt.split()[0], "Fine")
    notebook = nbformat.v4.new_notebook(cells=list(map(nbformat.v4.new_code_cell, CELLS)))
    NotebookClient(notebook, km=ThisPython(), allow_errors=True).execute(
        cwd=tmp_path, cleanup_kc=True
    )
    elsewhere.stop()
    nbformat.write(notebook, tmp_path / "notebook.ipynb")

    failed = [n for n, cell in enumerate(notebook.cells) if any("ename" in o for o in cell.outputs)]
    assert failed == [2, 3, 4, 6, 15]
    assert notebook.metadata.widgets
    files = {path.name: path.read_bytes() for path in tmp_path.iterdir()}
    assert {"chat.json", "debug.log", "shared.sqlite", "things.pickle"} <= files.keys()
    assert [name for name, data in files.items() if KEY.encode() in data] == []
    assert not any(KEY.encode() in request.body for request in gateway.requests)
    assert elsewhere.requests == elsewhere.lookups == []
