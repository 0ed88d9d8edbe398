"""How a saved chat or exploration names the model that wrote it, with any adapter."""

from dial.engine.loading import LoadOptions
from dial.jsonio import Json
from dial.request.request import Request

_ADAPTER_FIELDS = ("lora", "lora_scale")


def naming(request: Request, loading: LoadOptions) -> Request:
    """A copy of the request that finds this model from any folder."""
    bare = request.without(*_ADAPTER_FIELDS)
    return bare.but(model=loading.lasting_name, **loading.adapter_fields())


def to_json(request: Request) -> Json:
    """What a file holds about the request's model."""
    adapter = {name: request.given[name] for name in _ADAPTER_FIELDS if name in request.given}
    return {"model": request.model, **adapter}


def from_json(body: Json) -> Json:
    """The fields of a request that `to_json` put in this file."""
    return {"model": body["model"], **{name: body.get(name) for name in _ADAPTER_FIELDS}}
