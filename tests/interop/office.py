"""LibreOffice saves the same content in each format for `read`, and opens a spreadsheet made as the skill says."""

import subprocess
from pathlib import Path

from harness import Assistant, assistant, has, ok

from rig import require, scratch

PAGE = """<meta charset=utf-8><p>10<sup>3</sup> м, <s>900</s>850</p><ol start=4><li>a<ol type=a><li>b</ol><li>c</ol>
<table><tr><td rowspan=2>A<td colspan=2>100<tr><td><td>7</table>"""
TRACKED = r"{\rtf1{\*\revtbl{Unknown;}{Ann;}}Deposit {\deleted\revauthdel1 3000}{\revised\revauth1 2500} due\par}"
TABLE = "Gas,,2026-03-04,7.5%,$1234.50,=6*7\n"
SPACE = "urn:oasis:names:tc:opendocument:xmlns"
SLIDES = f"""<?xml version="1.0"?><office:document xmlns:office="{SPACE}:office:1.0" xmlns:d="{SPACE}:drawing:1.0"
xmlns:t="{SPACE}:text:1.0" office:mimetype="application/vnd.oasis.opendocument.presentation"><office:body>
<office:presentation><d:page/><d:page><d:frame><d:text-box><t:p>Grow</t:p></d:text-box></d:frame></d:page>
</office:presentation></office:body></office:document>"""


def convert(source: Path, form: str, *options: str) -> Path:
    profile = f"-env:UserInstallation=file://{source.parent}/profile"
    command = ["soffice", profile, "--headless", *options, "--convert-to", form, "--outdir", "saved", source.name]
    subprocess.run(command, cwd=source.parent, check=True, capture_output=True)
    return source.parent / "saved" / f"{source.stem}.{form}"


def read(bot: Assistant, source: Path, form: str, *options: str) -> str:
    (bot.workspace / f"file.{form}").write_bytes(convert(source, form, *options).read_bytes())
    return bot.call("read", {"path": f"file.{form}"})


def main() -> None:
    with scratch() as folder, assistant("") as bot:
        page, tracked, table, slides = (folder / name for name in ("a.html", "b.rtf", "c.csv", "d.fodp"))
        for path, text in ((page, PAGE), (tracked, TRACKED), (table, TABLE), (slides, SLIDES)):
            path.write_text(text)
        as_text, as_typed = "--infilter=HTML (StarWriter)", "--infilter=CSV:44,34,76,1,,1033,false,true"
        for form in ("docx", "odt", "rtf"):
            text = " ".join(read(bot, page, form, as_text).split())
            has(text, "10^3 м, ~~900~~850 4. a a. b 5. c", "| A | 100 | (merged left) |", "| (merged up) | | 7 |")
            has(read(bot, tracked, form), "Deposit 2500 due")
            ok(form)
        for form in ("pdf", "epub"):
            has(read(bot, page, form, as_text), "10^3 м")
            ok(form)
        for form in ("xlsx", "ods"):
            has(read(bot, table, form, as_typed), "| 1 | Gas |  | 2026-03-04 | 7.50% | $1,234.50 | 42 |")
            ok(form)
        for form in ("pptx", "odp"):
            has(read(bot, slides, form), "## Slide 2\nGrow")
            ok(form)
        for source, form in ((tracked, "doc"), (table, "xls"), (slides, "ppt")):
            has(read(bot, source, form), "Please save it as")
            ok(f"{form} gets its sentence")

        example = Path("skills/office/SKILL.md").read_text().split("```python\n")[1].split("```")[0]
        bot.call("exec", {"command": f"mkdir -p media/outbound; python3 - <<'END'\n{example}END"})
        (folder / "made.xlsx").write_bytes((bot.workspace / "media/outbound/costs.xlsx").read_bytes())
        opened = convert(folder / "made.xlsx", "csv").read_text().replace(",250.50", "250.5")
        require("2027-03-01" in opened and opened.count("1250.5") == 2, f"LibreOffice shows {opened}")
        ok("LibreOffice opens the skill's spreadsheet")


if __name__ == "__main__":
    main()
