"""What a text column's settings come to, once every `auto` is resolved."""

from typing import Literal, cast, get_args

from nbpipeline.core.results import Result
from nbpipeline.core.settings import Feature, Method
from nbpipeline.errors import ConfigError

TextFamily = Literal["multinomial", "complement", "bernoulli"]
Counting = Literal["counts", "presence", "tfidf"]


class TextPlan(Result):
    """How a text column is counted. `default` asks for the default model, not a textbook one."""

    default: bool
    tokens: Literal["words", "characters"]
    counting: Counting
    min_length: int
    vocabulary: int

    @property
    def capacity(self) -> int:
        """The most tokens that counts keep. The room to spare lets a rare token earn its place."""
        return max(500_000, 2 * self.vocabulary)


def text_family(feature: Feature, method: Method) -> TextFamily:
    """The column's own likelihood, else the model's family if it suits text, else multinomial."""
    families = get_args(TextFamily)
    if feature.likelihood not in ("auto", *families):
        raise ConfigError(
            f"The {feature.likelihood} likelihood does not apply to text. "
            f"Choose from: auto, {', '.join(families)}."
        )
    wanted = method if feature.likelihood == "auto" else feature.likelihood
    return cast("TextFamily", wanted) if wanted in families else "multinomial"


def counting_plan(feature: Feature, method: Method) -> TextPlan:
    text = feature.text
    bernoulli = text_family(feature, method) == "bernoulli"
    by_presence = text.counting in ("auto", "presence")
    if feature.likelihood == "bernoulli" and not by_presence:
        raise ConfigError(
            f"The bernoulli likelihood sees only whether a token is present, so it cannot use "
            f"counting: {text.counting}. Drop counting, or choose multinomial or complement."
        )
    default = method == "default" and feature.likelihood == "auto" and by_presence
    counting: Counting = "counts" if text.counting == "auto" else text.counting
    return TextPlan(
        default=default,
        tokens=("characters" if default else "words") if text.tokens == "auto" else text.tokens,
        counting="presence" if default or bernoulli else counting,
        min_length=text.min_length,
        vocabulary=text.vocabulary,
    )
