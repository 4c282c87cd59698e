"""A table of the classes of one kind, by name."""

import contextlib
import sys
from collections.abc import Callable
from typing import Generic, TypeVar

from graftboost.plugins.discovery import Discovery, Offer, constant
from graftboost.plugins.errors import PluginError, suggest
from graftboost.plugins.hooks import PROJECT

Component = TypeVar("Component")
Registered = TypeVar("Registered", bound=type)


def is_built_in(component: object) -> bool:
    """Whether an instance's class is one of graftboost's own."""
    return type(component).__module__.startswith(f"{PROJECT}.")


class Registry(Generic[Component]):
    """Names from the entry-point group `graftboost.<kind>`, from hooks, and from `register`."""

    def __init__(self, kind: str, contracts: tuple[type, ...], discovery: Discovery) -> None:
        self.kind = kind
        self.contracts = contracts
        self._discovery = discovery
        self._registered: dict[str, Offer] = {}

    def names(self) -> list[str]:
        """Return every name on offer, without importing the components."""
        return sorted({offer.name for offer in self._offers()})

    def get(self, name: str) -> type[Component]:
        """Import and return the class of that name."""
        offers = [offer for offer in self._offers() if offer.name == name]
        if not offers:
            raise PluginError(self._describe_unknown(name))
        if len(offers) > 1:
            providers = " and ".join(offer.provider for offer in offers)
            raise PluginError(f"Among the {self.kind}, {name!r} is claimed by {providers}.")
        try:
            component: type[Component] = offers[0].load()
        except Exception as error:
            raise PluginError(
                f"{name!r} from {offers[0].provider} failed to load: "
                f"{type(error).__name__}: {error}"
            ) from error
        self._check(component, f"{name!r} from {offers[0].provider}")
        return component

    def provider(self, name: str) -> str | None:
        """Return the distribution that offers a name, or the module that registered it."""
        return next((offer.provider for offer in self._offers() if offer.name == name), None)

    def name_of(self, component: type) -> str | None:
        """Return a name under which a class is on offer. This imports nothing."""
        for offer in self._offers():
            if offer.module is None or offer.module in sys.modules:
                with contextlib.suppress(Exception):  # A broken plugin is reported when asked for.
                    if offer.load() is component:
                        return offer.name
        return None

    def register(self, name: str) -> Callable[[Registered], Registered]:
        """Return a class decorator. Using it again replaces its own entry, but no installed one."""

        def decorate(component: Registered) -> Registered:
            self._check(component, repr(name))
            for offer in self._discovery.offers(self.kind):
                if offer.name == name:
                    raise PluginError(f"Among the {self.kind}, {offer.provider} has {name!r}.")
            self._registered[name] = Offer(name, component.__module__, constant(component))
            return component

        return decorate

    def unregister(self, name: str) -> None:
        """Undo `register`."""
        if self._registered.pop(name, None) is None:
            raise PluginError(f"{name!r} was not added to the {self.kind} with register().")

    def _offers(self) -> list[Offer]:
        return [*self._discovery.offers(self.kind), *self._registered.values()]

    def _check(self, component: object, description: str) -> None:
        if not (isinstance(component, type) and issubclass(component, self.contracts)):
            expected = " or ".join(contract.__name__ for contract in self.contracts)
            raise PluginError(f"{description} must be a subclass of {expected}, not {component!r}.")

    def _describe_unknown(self, name: str) -> str:
        names = self.names()
        message = f"{name!r} is not among the {self.kind}.{suggest(name, names)}"
        message += f" Available: {', '.join(names)}."
        if self._discovery.problems:
            message += f" Plugins that failed to load: {'; '.join(self._discovery.problems)}"
        return message
