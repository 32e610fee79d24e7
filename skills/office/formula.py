"""Formulas on one line, from MathML and from Office's own markup."""

from xml.etree.ElementTree import Element

from markup import grouped
from package import is_on, value


def mathml(element: Element) -> str:
    if element.tag in ("annotation", "annotation-xml", "mphantom"):
        return ""
    parts = [mathml(child) for child in element]
    a, b, c = map(grouped, [*parts, "", "", ""][:3])
    match element.tag:
        case "mfrac":
            return f"({a} choose {b})" if element.get("linethickness", "").rstrip("ptxem") == "0" else f"({a}/{b})"
        case "msup" | "mover":
            return f"{a}^{b}"
        case "msub" | "munder":
            return f"{a}_{b}"
        case "msubsup" | "munderover":
            return f"{a}_{b}^{c}"
        case "msqrt":
            return f"sqrt({joined(parts)})"
        case "mroot":
            return f"{a}^(1/{b})"
        case "mfenced":
            return element.get("open", "(") + ", ".join(parts) + element.get("close", ")")
        case "mtr" | "mmultiscripts":
            return ", ".join(parts)
        case "mtable":
            return f"[{'; '.join(parts)}]"
    return element.get("alttext") or joined([(element.text or "").strip(), *parts])


def office_math(element: Element) -> str:
    def part(tag: str) -> str:
        return grouped(joined([office_math(child) for child in element.findall(tag)]))

    def scripts() -> str:
        return "".join(mark + text for mark, text in (("_", part("sub")), ("^", part("sup"))) if text)

    def setting(name: str, default: str) -> str:
        return value(element, f"{element.tag}Pr/{name}", default)

    match element.tag:
        case "del" | "moveFrom":
            return ""
        case "t":
            return element.text or ""
        case "f":
            return f"({part('num')}{' choose ' if setting('type', '') == 'noBar' else '/'}{part('den')})"
        case "sSup" | "sSub" | "sSubSup":
            return part("e") + scripts()
        case "sPre":
            return f"({scripts()}){part('e')}"
        case "limLow" | "limUpp":
            return part("e") + ("_" if element.tag == "limLow" else "^") + part("lim")
        case "nary":
            return f"{setting('chr', '∫')}{scripts()} {part('e')}"
        case "rad" if part("deg") and not is_on(setting("degHide", "")):
            return f"{part('e')}^(1/{part('deg')})"
        case "acc" | "bar":
            return part("e") + setting("chr", "\u0302" if element.tag == "acc" else "\u0305")
    parts = [office_math(child) for child in element if not child.tag.endswith("Pr")]
    match element.tag:
        case "rad":
            return f"sqrt({joined(parts)})"
        case "d":
            return setting("begChr", "(") + setting("sepChr", "|").join(parts) + setting("endChr", ")")
        case "mr":
            return ", ".join(parts)
        case "m" | "eqArr":
            return f"[{'; '.join(parts)}]"
    # One number may be split over several runs.
    return "".join(parts) if all(it.tag in ("r", "t") or it.tag.endswith("Pr") for it in element) else joined(parts)


def joined(parts: list[str]) -> str:
    """With spaces, so that an exponent does not run into what follows."""
    return " ".join(filter(None, parts))
