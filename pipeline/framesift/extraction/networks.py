"""Loading each network once, for as long as anything in this process uses it."""

from weakref import WeakValueDictionary

import torch

from framesift.encoders.network import Network
from framesift.encoders.recipe import FeatureRecipe
from framesift.hashing import digest

_loaded = WeakValueDictionary[object, Network]()


def load_networks(recipes: dict[str, FeatureRecipe], device: torch.device) -> dict[str, Network]:
    networks = {}
    for name, recipe in recipes.items():
        key = recipe.spec.network_key() or digest(recipe.values()), recipe.weights_sha256, device
        networks[name] = _loaded[key] = network if (network := _loaded.get(key)) is not None else recipe.network(device)
    return networks
