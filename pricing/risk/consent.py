"""Which headers speak of consent to marketing, and what their words mean. The batch and the service share this.

Where consent is recorded, only a yes is a yes. A blank is no answer: it neither gives consent nor withdraws it.
"""

import re
from collections.abc import Mapping
from typing import Literal

from pricing.tables.fields import loosely

Sense = Literal["opt_in", "opt_out", "unclear", "other_channel", "possible"]

_OPT_OUT = re.compile(
    r"unsub\w*|\bopt(ed|s)? ?out|\b(do ?not|don ?t|never|no) ?(contact|e? ?mail|market|send|solicit|news|promo)\w*"
    r"|\bdn[ce]\b|suppress|(black|block) ?list|abgemeldet|abmeldung|werbesperre|d[eé]sabonn\w*|d[eé]sinscri\w*"
)
_OPT_IN = re.compile(
    r"consent|\bopt(ed|s)? ?in(?![a-z])|news ?letter|subscribed|mail(ing)? ?list|mail ?subscri|permission|\bgdpr\b"
    r"|marketable|contactable|mailable|\bsend e? ?mails\b|mail ?pref|promo\w* e? ?mail"
    r"|\b(accepts?|agree[ds]?|allows?|can|may|ok|receives?|wants?) ?(to )?(be )?"
    r"(e? ?mail|contact|market|promo|offers|news|communic)|(mails?|contact) ?(ok|allowed|permitted|agreement)\b"
    r"|einwilligung|zustimmung|werbung|toestemming|publicidad|nieuwsbrief"
)
# "Marketing" asks for consent, unless one of these makes it a matter of where an order came from, or what it cost.
_ATTRIBUTION = re.compile(
    r"\b(utm|channel|source|campaign|medium|segment|spend|costs?|fees?|budget|id|code|attribution|region|team)\b"
)
_DETAIL = re.compile(r"\b(at|on|date|time|timestamp|updated|source|method|ip|text|version|level)$")
_NEGATION = re.compile(r"\b(no|not|non|never|out|without)\b|withdr[ae]w|revok|declin|refus|reject|denied|disabl|block")
_OTHER_CHANNEL = re.compile(r"\b(sms|text|phone|calls?|whats ?app|push|postal|cookies?|tracking|analytics|terms)\b")
_POSSIBLE = re.compile(r"subscri|marketing|(mail|contact|member|list|communication).*(status|state|pref)|^status$")


def _words(text: str) -> set[str]:
    return set(text.split())


_BLANK = {"", *_words("null none nil nan nat na n/a #n/a <na> unknown notset 00000000 0000000000:00:00")}
_TRUE = _words("true t yes y 1 on checked x wahr ja vrai oui si sí")
_FALSE = _words("false f no n 0 off unchecked falsch nein faux non")
# These say what they mean under any header.
_SUBSCRIBED = _words("subscribed optin optedin singleoptin doubleoptin confirmedoptin consented")
_UNSUBSCRIBED = _words(
    "unsubscribed unsubscribe optout optedout notsubscribed nonsubscribed neversubscribed notoptedin donotcontact "
    "donotemail suppressed cleaned"
)
# These do so only under a header that asks for consent.
_GIVEN = _words("active confirmed accepted agreed allowed given granted")
_NOT_GIVEN = _words(
    "inactive pending unconfirmed transactional archived invalid redacted bounced complained "
    "declined denied refused rejected revoked withdrawn"
)
DATE = re.compile(r"(?!0000)\d{1,4}[-/.]\d{1,2}[-/.]\d{1,4}")


def sense_of(header: str) -> Sense | None:
    """How a column or a message's field bears on consent, going by its name.

    Returns:
        `opt_in` where a yes gives consent, and `opt_out` where a yes refuses it; `unclear` where it could be either;
        `other_channel` for consent to something other than e-mail; `possible` where only the cells can tell whether
        it is about consent at all; and None for any other name.
    """
    words = _spaced(header)
    rest, refusals = _OPT_OUT.subn("", words)
    asks = _OPT_IN.search(words) or ("marketing" in words and not _ATTRIBUTION.search(words))
    if not refusals and not asks:
        return "possible" if _POSSIBLE.search(words) else None
    if _OTHER_CHANNEL.search(words) and "mail" not in words:
        return "other_channel"
    if _NEGATION.search(rest) or (refusals and re.search(r"\bin\b|subscribe", rest)):
        return "unclear"
    return "opt_out" if refusals else "opt_in"


def is_secondary(header: str) -> bool:
    """Whether a column adds nothing to one that asks for consent to e-mail, as "SMS opt-in" or "Consent date"."""
    sense = sense_of(header)
    return sense == "other_channel" or (sense == "opt_in" and bool(_DETAIL.search(_spaced(header))))


def _spaced(header: str) -> str:
    """Its words, in lower case."""
    return " ".join(re.findall(r"[^\W_]+", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", header).casefold()))


def names_consent(cell: str) -> bool:
    """Whether a cell is about consent whatever its header, as `unsubscribed` is and `yes` is not."""
    return loosely(cell) in _SUBSCRIBED or loosely(cell) in _UNSUBSCRIBED


def answer(cell: str, sense: Sense = "opt_in", own_words: Mapping[str, bool] | None = None) -> bool | None:
    """Whether a cell gives consent, under a header of this sense; None for a blank. The user's `own_words` go first.

    Raises:
        ValueError: if the cell could mean either.
    """
    if own_words and loosely(cell) in own_words:
        return own_words[loosely(cell)]
    word = loosely(re.sub(r"^([01])\.0+$", r"\1", cell))
    if word in _BLANK:
        return None
    if names_consent(cell):
        return word in _SUBSCRIBED
    if sense == "opt_in" and word in _TRUE | _GIVEN | _FALSE | _NOT_GIVEN:
        return word in _TRUE | _GIVEN
    # A date under a header such as "Unsubscribed at" is that of a refusal.
    if sense == "opt_out" and (word in _TRUE | _FALSE or DATE.match(cell)):
        return word in _FALSE
    raise ValueError("should be yes or no, or subscribed or unsubscribed")
