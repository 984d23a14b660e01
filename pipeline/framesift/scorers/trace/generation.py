"""Having a language model write a bank, in the paper's two stages: settings first, then sentences for each."""

import json
import urllib.error
import urllib.request
from dataclasses import dataclass, field
from importlib.metadata import version
from time import sleep
from typing import Any

from pydantic import BaseModel, Field, ValidationError

from framesift.errors import FramesiftError, UsageError
from framesift.scorers.trace.bank import Trace
from framesift.scorers.trace.bank_files import tidy_trace

_ATTEMPTS = 4
_SETTINGS_PROMPT = (
    "List {count} distinct kinds of place that security cameras watch, each in one to three words. "
    'Answer with JSON alone: {{"settings": ["..."]}}'
)
_SENTENCES_PROMPT = (
    "A security camera watches this place: {setting}. Write {count} anomalous and {count} normal things that it could "
    "see in one frame, each a short phrase that does not name the place. Give each anomaly a kind, such as fighting "
    'or fall. Answer with JSON alone: {{"anomalous": [{{"kind": "...", "sentence": "..."}}], "normal": ["..."]}}'
)


class _Places(BaseModel):
    settings: list[str] = Field(min_length=1)


class _Anomaly(BaseModel):
    kind: str
    sentence: str


class _Sentences(BaseModel):
    anomalous: list[_Anomaly] = Field(min_length=1)
    normal: list[str] = Field(min_length=1)


@dataclass(frozen=True)
class Writer:
    """An OpenAI-compatible endpoint."""

    endpoint: str
    model: str
    api_key: str | None = field(default=None, repr=False)

    def settings(self, count: int) -> list[str]:
        answer: _Places = self._ask(_SETTINGS_PROMPT.format(count=count), _Places)
        return list(dict.fromkeys(filter(None, (" ".join(name.lower().split()) for name in answer.settings))))[:count]

    def traces(self, setting: str, count: int) -> list[Trace]:
        answer: _Sentences = self._ask(_SENTENCES_PROMPT.format(setting=setting, count=count), _Sentences)
        traces = [tidy_trace("anomalous", each.kind, setting, each.sentence) for each in answer.anomalous[:count]]
        traces += [tidy_trace("normal", "", setting, sentence) for sentence in answer.normal[:count]]
        return [trace for trace in traces if trace.sentence]

    def _complaint(self, error: urllib.error.HTTPError) -> str:
        """The server's own words, without the key, which some repeat."""
        text = " ".join(error.read(1 << 16).decode(errors="replace").split())
        return (text.replace(self.api_key, "***") if self.api_key else text)[:500] or "it gave no reason"

    def _ask(self, prompt: str, shape: type[BaseModel]) -> Any:
        if not self.endpoint.startswith(("http://", "https://")):
            raise UsageError(f"the endpoint must be a URL such as http://localhost:8000/v1, not '{self.endpoint}'")
        body = json.dumps({"model": self.model, "messages": [{"role": "user", "content": prompt}]}).encode()
        # Some providers refuse urllib's own User-Agent.
        headers = {"Content-Type": "application/json", "User-Agent": f"framesift/{version('framesift')}"}
        request = urllib.request.Request(f"{self.endpoint.rstrip('/')}/chat/completions", body, headers)
        if self.api_key:
            request.add_unredirected_header("Authorization", f"Bearer {self.api_key}")
        for attempt in range(_ATTEMPTS):
            try:
                with urllib.request.urlopen(request, timeout=300) as response:
                    text = json.load(response)["choices"][0]["message"]["content"] or ""
                return shape.model_validate_json(text[text.find("{") : text.rfind("}") + 1])  # models add fences
            except urllib.error.HTTPError as error:
                cause = f"it answered {error.code} {error.reason}: {self._complaint(error)}"
                if error.code != 429 and error.code < 500:
                    break
                sleep(2**attempt)
            except OSError as error:
                cause = str(error)
                break
            except (ValidationError, ValueError, LookupError, TypeError):
                cause = "its answers were not the JSON that was asked for"
        raise FramesiftError(f"no sentences from {self.endpoint}: {cause}")
