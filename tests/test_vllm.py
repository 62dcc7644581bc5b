"""Our requests and arguments, checked by vLLM's own code. `make test-vllm` runs this."""

import json
import os
import subprocess
from pathlib import Path

import pytest
from footage import SERVED, clock, recording, run_stages

from accident_lib.devtools.fake_server import default_reply, scripted_server
from accident_lib.pipeline.presets import plan, preset_files
from accident_lib.pipeline.vllm_server import install_vllm, serve_arguments

CHECK = """
import json, sys, pydantic, xgrammar
from vllm.entrypoints.cli.serve import ServeSubcommand
from vllm.entrypoints.openai.chat_completion.protocol import ChatCompletionRequest
from vllm.utils.argparse_utils import FlexibleArgumentParser
from vllm.v1.structured_output.backend_xgrammar import has_xgrammar_unsupported_json_features

def ignored(value):
    if not isinstance(value, pydantic.BaseModel):
        return []
    return [*(value.model_extra or {}), *(name for _, inner in value for name in ignored(inner))]

bodies, commands = json.load(sys.stdin)
assert ignored(ChatCompletionRequest(**bodies[0], made_up=1)) == ["made_up"]
for body in bodies:
    request = ChatCompletionRequest(**body)
    assert not ignored(request), ignored(request)
    sampling = request.to_sampling_params(body["max_tokens"], {"temperature": 0.7})
    schema = body["response_format"]["json_schema"]["schema"]
    assert sampling.temperature == 0 and sampling.structured_outputs.json == schema
    assert sampling.logprobs == body.get("top_logprobs")
    assert not has_xgrammar_unsupported_json_features(schema) and xgrammar.Grammar.from_json_schema(schema)

parser = FlexibleArgumentParser()
ServeSubcommand().subparser_init(parser.add_subparsers(dest="subparser"))
for command in commands:
    arguments = parser.parse_args(command)
    ServeSubcommand().validate(arguments)
    assert (arguments.model_tag, arguments.host, arguments.port) == (command[1], "127.0.0.1", 8123)
"""


@pytest.mark.vllm
def test_vllm_accepts_every_field_and_argument(tmp_path, monkeypatch):
    bodies, stages = [], ["stage1_scan", "stage2_time", "stage3_point", "focus"]
    with scripted_server(recording(default_reply, bodies)) as endpoint:
        monkeypatch.setenv("ENDPOINT", endpoint)
        run_stages(clock(tmp_path / "a.mp4", 4, 25), tmp_path, stages, **SERVED)
    steps = [
        step for name in preset_files() if "models/" not in name for step in plan(name, [], Path()) if step.is_served
    ]
    commands = [
        serve_arguments(step.parameters["model"], step.parameters["context_tokens"], 8123, step.serve) for step in steps
    ]
    assert len(bodies) >= 7 and any("--tensor-parallel-size" in command for command in commands)
    without_a_gpu = os.environ | {"VLLM_TARGET_DEVICE": "cpu", "HF_HUB_OFFLINE": "1", "VLLM_NO_USAGE_STATS": "1"}
    subprocess.run(
        [install_vllm() / "python", "-c", CHECK],
        input=json.dumps([bodies, commands]),
        text=True,
        env=without_a_gpu,
        check=True,
    )
