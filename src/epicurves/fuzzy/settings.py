"""Settings of fuzzy association rule mining, in a table and in streams."""

from collections.abc import Mapping, Sequence
from itertools import pairwise
from typing import Annotated, Any, Literal, Self, TypeAlias

from pydantic import AfterValidator, BeforeValidator, Discriminator, Field, Tag, model_validator

from epicurves.core.errors import format_list, format_suggestion
from epicurves.core.settings import Analysis, Settings, wrap_in_list

# Number of significant rules that an analysis reports as findings.
MAX_REPORTED_RULES = 3

# The forms in which the library's functions accept variables, linguistic terms and lags.
VariablesLike: TypeAlias = str | Sequence[str] | Mapping[str, str]
TermsLike: TypeAlias = Mapping[str, Sequence[str] | Mapping[str, Sequence[float | None]]]
LagsLike: TypeAlias = int | Sequence[int] | Mapping[str, int | Sequence[int]]
TNorm: TypeAlias = Literal["minimum", "product", "lukasiewicz"]


def _to_symbol_mapping(variables: Any) -> Any:
    """Make each column name its own symbol, unless `variables` already maps symbols to columns."""
    if isinstance(variables, Mapping):
        return variables
    return {str(name): str(name) for name in wrap_in_list(variables)}


def _check_positive_proportion(value: float) -> float:
    if not 0 < value <= 1:
        raise ValueError(f"must be a proportion, above 0 and at most 1, so 20% is 0.2 (got {value:g})")
    return value


def _check_proportion(value: float) -> float:
    if not 0 <= value <= 1:
        raise ValueError(f"must be a proportion, from 0 to 1, so 60% is 0.6 (got {value:g})")
    return value


def _parse_trapezoid(corners: list[float | None]) -> list[float | None]:
    """Convert a triangle or trapezoid to four corners. Both corners of an open side become None."""
    if len(corners) not in (3, 4):
        raise ValueError(f"a term has three corners (a triangle) or four (got {len(corners)})")
    start, rise, fall, end = corners[0], corners[1], corners[-2], corners[-1]
    if (rise is None and start is not None) or (fall is None and end is not None):
        raise ValueError(f"only the outer corners of a term may be null (got {corners})")
    if any(left > right for left, right in pairwise(corner for corner in corners if corner is not None)):
        raise ValueError(f"the corners of a term must not decrease (got {corners})")
    return [start, None if start is None else rise, None if end is None else fall, end]


def _check_unique(values: list[Any]) -> list[Any]:
    if len(set(values)) < len(values):
        raise ValueError(f"contains a duplicate value (got {values})")
    return values


PositiveProportion = Annotated[float, AfterValidator(_check_positive_proportion)]
Proportion = Annotated[float, AfterValidator(_check_proportion)]
Variables = Annotated[dict[str, str], BeforeValidator(_to_symbol_mapping), Field(min_length=1)]
Trapezoid = Annotated[list[float | None], AfterValidator(_parse_trapezoid)]
TermShapes = Annotated[dict[str, Trapezoid], Field(min_length=1)]
TermNames = Annotated[list[str], Field(min_length=2, max_length=20), AfterValidator(_check_unique)]
LagList = Annotated[
    list[Annotated[int, Field(ge=0, le=1000)]],
    BeforeValidator(wrap_in_list),
    Field(min_length=1, max_length=20),
    AfterValidator(_check_unique),
]
WindowSizes = Annotated[
    list[Annotated[int, Field(ge=2)]],
    BeforeValidator(wrap_in_list),
    Field(min_length=1, max_length=20),
    AfterValidator(_check_unique),
]
# With a discriminator, a validation error refers only to the form that the user wrote.
_BY_TYPE = Discriminator(lambda value: "<mapping>" if isinstance(value, Mapping) else "<list>")
Terms = Annotated[Annotated[TermShapes, Tag("<mapping>")] | Annotated[TermNames, Tag("<list>")], _BY_TYPE]
TermsByVariable = Annotated[dict[str, Terms], BeforeValidator(lambda terms: {} if terms is None else terms)]
Lags = Annotated[
    Annotated[dict[str, LagList], Tag("<mapping>")] | Annotated[LagList, Tag("<list>")], _BY_TYPE
]


class RulesSettings(Settings):
    """How rules are mined and tested."""

    outcomes: Variables | None = None
    """The variables of consequents, as a list or `symbol: column`. Default: a study's measures."""
    factors: Variables | None = None
    """The variables of antecedents. Default: a study's covariates and density, or all other columns."""
    terms: TermsByVariable = Field(default={})
    """Each variable's linguistic terms, as names or `name: corners`. Default: `low`, `mid` and `high`."""
    degrees: bool = False
    """In Python only: the columns are membership degrees, named `variable.term`."""
    t_norm: TNorm = "minimum"
    """The conjunction of the membership degrees of several terms."""
    min_support: PositiveProportion = 0.1
    """The minimum proportion of rows that match both antecedent and consequent."""
    min_confidence: Proportion = 0.5
    """The minimum proportion, of rows that match the antecedent, that also match the consequent."""
    max_length: int = Field(4, ge=1, le=10)
    """The maximum number of terms in an antecedent."""
    max_candidates: int = Field(500_000, ge=1, le=5_000_000)
    """The search stops, with a warning, before it would exceed this many candidate itemsets."""
    prune: bool = True
    """Remove rules that do not improve on a shorter one."""
    permutations: int = Field(499, ge=0, le=100_000)
    """Draws from the null distribution for the p-values. 0 skips the test."""
    alpha: float = Field(0.05, gt=0, lt=1)
    """The family-wise significance level."""

    @model_validator(mode="after")
    def _check_variables(self) -> Self:
        outcomes, predictors = self.outcomes or {}, self.factors or {}
        if overlap := sorted(outcomes.keys() & predictors.keys()):
            raise ValueError(f"{format_list(overlap)} cannot be both a factor and an outcome")
        symbols = [*predictors, *outcomes]
        for name in self.terms if outcomes and predictors else ():
            if name not in symbols:
                raise ValueError(f"terms: there is no variable '{name}'. {format_suggestion(name, symbols)}")
        if self.degrees and self.terms:
            raise ValueError("terms: cannot be combined with `degrees`, whose columns define the terms")
        return self


class StaticSettings(RulesSettings):
    """Rules in a table whose rows are not a time series."""

    check_rows: int | None = Field(None, ge=100)
    """The maximum number of rows sampled for pruning and p-values. Default: 2,000 to 20,000."""


class VariablesAnalysis(Analysis, RulesSettings):
    """An analysis whose variables are a dataset's measures, covariates and region attributes."""

    per: Annotated[float, Field(gt=0)] | Literal["auto", "none"] = "auto"
    """Rates per this many people: 100,000 where populations are known. `none` keeps counts."""
    predict: bool = True
    """Score the rules' predictions on held-out data."""

    @model_validator(mode="after")
    def _reject_degrees(self) -> Self:
        if self.degrees:
            raise ValueError("degrees: a study's variables are measurements. Set their `terms` instead")
        return self


class RulesAnalysis(VariablesAnalysis, StaticSettings):
    """Rules across regions."""

    method: Literal["rules"]
    days_after_first: int | None = Field(None, ge=1)
    """Count each region's cases only up to this many days after its first."""
    lags: Lags = Field(default=[0])
    """Average the covariates over a period this many steps earlier."""
    chance: Literal["auto", "shuffles"] = "auto"
    """`auto` allows for spatial autocorrelation, and `shuffles` permutes regions as if independent."""


class StreamSettings(RulesSettings):
    """Rules in a sliding window over each region's series."""

    window: WindowSizes | None = None
    """Steps in a sliding window, or several sizes. Default: 15 days or weeks, or 6 months."""
    min_support: PositiveProportion = 0.5
    """The support at which an itemset is frequent in a window."""
    min_confidence: Proportion = 0.7
    """The minimum confidence of a rule in a window."""
    purge: Proportion = 0.6
    """Delete a stored itemset once it has been frequent in under this proportion of its windows."""
    min_stability: Proportion = 0.5
    """The proportion of windows that must yield a stable rule."""
    max_candidates: int = Field(200_000, ge=1, le=5_000_000)
    """As for `rules`, in each region."""
    lags: Annotated[
        Annotated[Literal["auto"], Tag("<word>")] | Annotated[Lags, Tag("<lags>")],
        Discriminator(lambda value: "<word>" if isinstance(value, str) else "<lags>"),
    ] = "auto"
    """Lag the factors by this many steps: a number, a list, or those by factor."""

    @property
    def has_auto_lags(self) -> bool:
        """Whether lags are selected from the data."""
        return self.lags == "auto" and not self.degrees

    @property
    def fixed_lags(self) -> Lags:
        """The lags that are applied on reading. Automatic lags are applied after their selection."""
        return [0] if isinstance(self.lags, str) else self.lags

    @property
    def window_sizes(self) -> list[int]:
        """`window` as a list. It is empty until `prepare_streams` sets the default for the frequency."""
        return self.window or []


class StreamAnalysis(StreamSettings, VariablesAnalysis):
    """Rules over time, within each region."""

    method: Literal["stream"]
    smooth: int | None = Field(None, ge=1, le=365)
    """Steps in a trailing moving average of every variable. Default: 7 for days, else 1."""
    history: bool = False
    """Also write each window's `memberships`, `itemsets` and `window_rules`."""
