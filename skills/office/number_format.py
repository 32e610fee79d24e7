"""A spreadsheet's number as its format shows it."""

import operator
import re
from datetime import datetime, timedelta
from decimal import ROUND_HALF_UP, Context, Decimal
from fractions import Fraction
from functools import lru_cache

DATE = "yyyy-mm-dd"
# Those that a file names by number alone. Their currency signs and orders of dates go by the reader's country.
BUILT_IN = {
    **dict.fromkeys([14, *range(27, 32), 36, *range(50, 59)], DATE),
    **dict.fromkeys([3, 5, 6, 37, 38, 41, 42], "#,##0"),
    **dict.fromkeys([4, 7, 8, 39, 40, 43, 44], "#,##0.00"),
    **dict.fromkeys([21, 32, 33, 34, 35], "h:mm:ss"),
    **{1: "0", 2: "0.00", 9: "0%", 10: "0.00%", 11: "0.00E+00", 12: "# ?/?", 13: "# ??/??", 15: "d-mmm-yyyy"},
    **{16: "d-mmm", 17: "mmm yyyy", 18: "h:mm AM/PM", 19: "h:mm:ss AM/PM", 20: "h:mm", 22: DATE + " h:mm"},
    **{45: "mm:ss", 46: "[h]:mm:ss", 47: "mm:ss.0", 48: "0.0E+0"},
}
TOKEN = re.compile(r'"[^"]*"|[\\_*].|\[[^\]]*\]|general|am/pm|a/p|e[+-]|y+|m+|d+|h+|s+(?:\.0+)?|.', re.I | re.S)
OF_TIME = re.compile(r"[ymdhs].*|\[(h+|m+|s+)\]", re.I)
COMPARE = {
    "<": operator.lt,
    "<=": operator.le,
    ">": operator.gt,
    ">=": operator.ge,
    "=": operator.eq,
    "<>": operator.ne,
}
NEGATIVE = re.compile(r"[-−(▼▲△]|\b[CD][Rr]\b")
PLACES = ("0", "#", "?")
EXACT = Context(prec=400, rounding=ROUND_HALF_UP)


def shown(number: float, code: str, from_1904: bool = False) -> str:
    try:
        tokens, has_own_sign = section(number, code)
        if is_time(tokens):
            return moment(number, tokens, from_1904)
        text = amount(abs(number), tokens).strip()
        if number < 0 and not (has_own_sign and NEGATIVE.search(text)):
            # Some formats say it by colour alone.
            return "-" + text
        return text if re.search(r"[\w-]", text) else general(number)
    except (ArithmeticError, ValueError):
        return general(number)


def general(number: float) -> str:
    return f"{number:.15g}"


@lru_cache(1024)
def sections(code: str) -> list[list[str]]:
    found: list[list[str]] = [[]]
    for token in TOKEN.findall(code or "General"):
        if token == ";":
            found.append([])
        else:
            found[-1].append(token)
    return found[:3]


def section(number: float, code: str) -> tuple[list[str], bool]:
    """The part of a format that holds for this number, and whether it is one for negative numbers."""
    parts = sections(code)
    conditions = [re.search(r"\[([<>=]+)(-?[\d.]+)\]", "".join(tokens)) for tokens in parts]
    if any(conditions):
        for tokens, test in zip(parts, conditions, strict=True):
            if not test or COMPARE.get(test[1], operator.eq)(number, float(test[2])):
                return tokens, True
        return ["General"], False
    index = 1 if number < 0 else 2 if number == 0 else 0
    return (parts[index], index == 1) if index < len(parts) and parts[index] != ["@"] else (parts[0], False)


def is_time(tokens: list[str]) -> bool:
    return any(OF_TIME.fullmatch(token) for token in tokens)


def literal(token: str) -> str:
    if len(token) == 1:
        return token
    currency = re.match(r"\[\$([^-\]]*)", token)
    return (
        currency[1] if currency else {'"': token[1:-1], "\\": token[1], "_": "", "*": "", "[": ""}.get(token[0], token)
    )


def amount(number: float, tokens: list[str]) -> str:
    places = [at for at, token in enumerate(tokens) if token in PLACES]
    if not places:
        return "".join(general(number) if it.lower() in ("general", "@") else literal(it) for it in tokens)
    first, last = places[0] - (places[0] > 0 and tokens[places[0] - 1] == "."), places[-1] + 1
    code = "".join(tokens[first:])
    while tokens[last : last + 1] == [","]:
        number, last = number / 1000, last + 1
    number *= 100 ** tokens.count("%")
    if fraction := re.match(r"([#0?,]+\\? +)?[#0?]+/([1-9]\d*|[#0?]+)", code):
        middle, last = as_fraction(number, bool(fraction[1]), fraction[2]), first + len(TOKEN.findall(fraction[0]))
    elif power := re.match(r"[#0?]*\.?([#0?]*)e[+-]", code, re.I):
        middle = f"{number:.{len(power[1])}E}"
    elif not number and "0" not in tokens:
        middle = ""
    else:
        middle = as_decimal(number, tokens[first:last])
    return "".join(map(literal, tokens[:first])) + middle + "".join(map(literal, tokens[last:]))


def as_fraction(number: float, is_mixed: bool, below: str) -> str:
    exact = Fraction(number)
    if below[0] in PLACES:
        exact = exact.limit_denominator(10 ** len(below) - 1)
    parts = exact.denominator if below[0] in PLACES else int(below)
    whole, above = divmod(round(exact * parts), parts) if is_mixed else (0, round(exact * parts))
    return " ".join([str(whole)] * bool(whole or not above) + [f"{above}/{parts}"] * bool(above))


def as_decimal(number: float, tokens: list[str]) -> str:
    point = tokens.index(".") if "." in tokens else len(tokens)
    before, after = tokens[:point], [token for token in tokens[point:] if token in PLACES]
    rounded = Decimal(general(number)).quantize(Decimal(10) ** -len(after), context=EXACT)
    whole, _, decimals = f"{rounded:f}".partition(".")
    decimals = decimals.rstrip("0").ljust(after.count("0"), "0")
    if "," in before:
        whole = f"{int(whole):,}"
    else:
        # Digits fill their places from the right, around whatever stands between them, as in a telephone number.
        digits, whole = whole.zfill(before.count("0")), ""
        for token in reversed(before):
            whole, digits = (digits[-1:] + whole, digits[:-1]) if token in PLACES else (literal(token) + whole, digits)
        whole = digits + whole
    return whole + "." * bool(decimals) + decimals


def moment(days: float, tokens: list[str], from_1904: bool) -> str:
    # Excel counts a 29 February 1900.
    origin = datetime(1904, 1, 1) if from_1904 else datetime(1899, 12, 31 if days < 60 else 30)
    seconds = round(abs(days) * 86400, 3 if any("." in it and it[0] in "sS" for it in tokens) else 0)
    when, codes = origin + timedelta(seconds=seconds), [token.lower() for token in tokens]
    fields = [at for at, code in enumerate(codes) if OF_TIME.fullmatch(code)]
    units = "".join(codes[at].lstrip("[")[0] for at in fields)
    for index, at in enumerate(fields):
        if codes[at] in ("m", "mm") and (units[:index].endswith("h") or units[index + 1 :].startswith("s")):
            codes[at] = "n" * len(codes[at])
    hour = (when.hour - 1) % 12 + 1 if {"am/pm", "a/p"} & set(codes) else when.hour
    numbers = {"m": when.month, "d": when.day, "h": hour, "n": when.minute, "s": when.second}
    names = {"mmm": "%b", "mmmm": "%B", "mmmmm": "%b", "ddd": "%a", "dddd": "%A", "am/pm": "%p", "a/p": "%p"}
    texts = list(map(literal, tokens))
    for at, code in enumerate(codes):
        if code in names:
            texts[at] = when.strftime(names[code])
        elif at in fields and code[0] == "[":
            texts[at] = str(int(seconds // {"h": 3600, "m": 60, "s": 1}[code[1]]))
        elif at in fields:
            digits, point, decimals = code.partition(".")
            texts[at] = str(when.year) if code[0] == "y" else str(numbers[code[0]]).zfill(min(len(digits), 2))
            texts[at] += point + f"{when.microsecond:06}"[: len(decimals)]
    # 03/04/26 is another day in each country, and the model does not see the format.
    of_date = [at for at in fields if codes[at] in ("d", "dd", "m", "mm") or codes[at][0] == "y"]
    if {codes[at][0] for at in of_date} >= {"d", "m"} and re.search("[-/]", "".join(texts[of_date[0] : of_date[-1]])):
        texts[of_date[0] : of_date[-1] + 1] = [when.date().isoformat()]
    return "-" * (days < 0) + "".join(texts).strip()
