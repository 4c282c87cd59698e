"""A table of the classes of one kind, by name."""

import contextlib
import sys
from collections.abc import Callable, Iterator, Mapping
from contextvars import ContextVar
from typing import Generic, TypeVar

from graftboost.plugins.discovery import DISABLING, Discovery, Offer, constant
from graftboost.plugins.errors import FAILURES, PluginError, describe, suggest
from graftboost.plugins.hooks import PROJECT

Component = TypeVar("Component")
Registered = TypeVar("Registered", bound=type)

# The built-in names of the first release, which no plugin may claim. A plugin may be older than any
# other built-in name, so there the plugin's class is the one that is used.
_RESERVED = {
    "boosters": "dart gblinear gbtree linear",
    "formats": "json legacy lightgbm ubj",
    "metrics": """aft-nloglik ams auc aucpr cox-nloglik error expectile gamma-deviance gamma-nloglik
        interval-regression-accuracy logloss mae map mape merror mlogloss mphe ndcg poisson-nloglik
        pre quantile rmse rmsle tweedie-nloglik""",
    "objectives": """binary:hinge binary:logistic binary:logitraw count:poisson link:identity
        link:softplus link:square multi:softmax multi:softprob rank:map rank:ndcg rank:pairwise
        reg:absoluteerror reg:expectileerror reg:gamma reg:linear reg:logistic reg:pseudohubererror
        reg:quantileerror reg:squarederror reg:squaredlogerror reg:tweedie survival:aft
        survival:cox""",
    "updaters": """approx coord_descent exact grow_colmaker grow_histmaker grow_quantile_histmaker
        hist linear_leaves prune reference refit refresh shotgun""",
}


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
        self._borrowed: ContextVar[dict[str, Offer]] = ContextVar(f"borrowed {kind}")

    def names(self) -> list[str]:
        """Return every name on offer, without importing the components."""
        return sorted({offer.name for offer in self.offers()})

    def get(self, name: str) -> type[Component]:
        """Import and return the class of that name."""
        offers = [offer for offer in self.offers() if offer.name == name]
        if not offers:
            raise PluginError(self._describe_unknown(name))
        if len(offers) > 1:
            providers = " and ".join(offer.provider for offer in offers)
            raise PluginError(
                f"Among the {self.kind}, {name!r} is claimed by {providers}. "
                f"Uninstall one, or name it in the environment variable {DISABLING}."
            )
        return self.load(offers[0])

    def load(self, offer: Offer) -> type[Component]:
        """Import and return the class behind one of the `offers`."""
        subject = f"{offer.name!r} from {offer.provider}"
        try:
            component: type[Component] = offer.load()
        except FAILURES as error:
            raise PluginError(f"{subject} failed to load: {describe(error)}") from error
        self._check(component, subject)
        return component

    def provider(self, name: str) -> str | None:
        """Return the distribution that offers a name, or the module that registered it."""
        return next((offer.provider for offer in self.offers() if offer.name == name), None)

    def name_of(self, component: type) -> str | None:
        """Return a name under which a class is on offer. This imports nothing."""
        for offer in self.offers():
            if offer.module is None or offer.module in sys.modules:
                with contextlib.suppress(*FAILURES):  # A broken plugin is reported when asked for.
                    if offer.load() is component:
                        return offer.name
        return None

    def register(self, name: str) -> Callable[[Registered], Registered]:
        """Return a class decorator. Using it again replaces its own entry, but no installed one."""

        def decorate(component: Registered) -> Registered:
            self._check(component, repr(name))
            for offer in self._discovery.offers(self.kind):
                if offer.name == name and not self._gives_way(offer):
                    raise PluginError(f"Among the {self.kind}, {offer.provider} has {name!r}.")
            self._registered[name] = Offer(name, component.__module__, constant(component))
            return component

        return decorate

    def unregister(self, name: str) -> None:
        """Undo `register`."""
        if self._registered.pop(name, None) is None:
            raise PluginError(f"{name!r} was not added to the {self.kind} with register().")

    def is_registered(self, name: str) -> bool:
        """Whether a name is known to this process alone, and not through an installed package."""
        return name in self._registered or name in self._borrowed.get({})

    @contextlib.contextmanager
    def borrowing(self, classes: Mapping[str, type]) -> Iterator[None]:
        """Within the block, offer this thread the classes that another process has registered."""
        token = self._borrowed.set(
            {name: Offer(name, kind.__module__, constant(kind)) for name, kind in classes.items()}
        )
        try:
            yield
        finally:
            self._borrowed.reset(token)

    def offers(self) -> list[Offer]:
        """Return every offer, duplicates included, without importing the components."""
        own = {**self._registered, **self._borrowed.get({})}
        offers = [*self._discovery.offers(self.kind), *own.values()]
        claimed = {offer.name for offer in offers if offer.provider != PROJECT}
        return [it for it in offers if not (it.name in claimed and self._gives_way(it))]

    def _gives_way(self, offer: Offer) -> bool:
        """Whether it is a built-in component whose name a plugin may take."""
        return offer.provider == PROJECT and offer.name not in _RESERVED.get(self.kind, "").split()

    def _check(self, component: object, description: str) -> None:
        if not (isinstance(component, type) and issubclass(component, self.contracts)):
            expected = " or ".join(contract.__name__ for contract in self.contracts)
            raise PluginError(f"{description} must be a subclass of {expected}, not {component!r}.")

    def _describe_unknown(self, name: str) -> str:
        names = self.names()
        message = f"{name!r} is not among the {self.kind}.{suggest(name, names)}"
        message += f" Available: {', '.join(names)}."
        if problems := [": ".join(problem) for problem in self._discovery.problems]:
            message += f" Plugins that failed to load: {'; '.join(problems)}"
        if self._discovery.disabled:
            message += f" {DISABLING} turns off {', '.join(self._discovery.disabled)}."
        return message
