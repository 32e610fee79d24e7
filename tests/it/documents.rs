//! The files of an office, and numbers in them and in pages. `just interop office` has real programs write the files.

use std::fs;
use std::io::Write;
use std::process::{Command, Stdio};

use crate::media_in::{attached, document, files_in, pdf};
use crate::support::*;
use crate::tools::{assert_has, call, exec, guest_call, obedient, obey};

const ZIP: &str = "import io, json, sys, zipfile
file = io.BytesIO()
with zipfile.ZipFile(file, 'w', zipfile.ZIP_DEFLATED) as archive:
    for name, text in json.load(sys.stdin):
        archive.writestr(name, text)
sys.stdout.buffer.write(file.getvalue())";

fn zip(parts: &[(&str, &str)]) -> Vec<u8> {
    let mut python = Command::new("python3");
    let mut python = python.args(["-c", ZIP]).stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
    python.stdin.take().unwrap().write_all(json!(parts).to_string().as_bytes()).unwrap();
    python.wait_with_output().unwrap().stdout
}

/// An Office Open XML file. Each other part is known to the main one by its kind, or by its name as `r:id`.
fn office(root: &str, body: &str, others: &[(&str, &str)]) -> Vec<u8> {
    let link = |kind: &str, name: &str| format!("<Relationship Id='{name}' Type='x/{kind}' Target='/a/{name}.xml'/>");
    let links: String = others.iter().map(|(name, _)| link(name, name)).collect();
    let mut parts = vec![
        ("_rels/.rels".to_owned(), format!("<Relationships>{}</Relationships>", link("officeDocument", "main"))),
        ("a/_rels/main.xml.rels".to_owned(), format!("<Relationships>{links}</Relationships>")),
        ("a/main.xml".to_owned(), format!("<{root} xmlns='urn:main' xmlns:r='urn:relationships'>{body}</{root}>")),
    ];
    parts.extend(others.iter().map(|(name, text)| (format!("a/{name}.xml"), format!("<part>{text}</part>"))));
    zip(&parts.iter().map(|(name, text)| (name.as_str(), text.as_str())).collect::<Vec<_>>())
}

fn open_document(kind: &str, styles: &str, body: &str) -> Vec<u8> {
    let content = format!("<d><automatic-styles>{styles}</automatic-styles><body><{kind}>{body}</{kind}></body></d>");
    zip(&[("mimetype", &format!("application/vnd.oasis.opendocument.{kind}")), ("content.xml", &content)])
}

fn letter() -> Vec<u8> {
    office("document", "<p><r><t>The rent is 850.</t></r></p>", &[])
}

fn read(rig: &Rig, file: &[u8]) -> String {
    rig.write("file", file);
    call(rig, "read", json!({"path": "file"}))
}

/// Serves each page at its number.
fn site(pages: Vec<(&'static str, Vec<u8>)>) -> (Server, Rig) {
    let server = Server::new(Scheme::Http, move |exchange| {
        let (kind, body) = &pages[exchange.path[1..].parse::<usize>().unwrap()];
        exchange.answer_bytes(200, &[("Content-Type".into(), (*kind).into())], body);
    });
    let rig = obedient(&format!("[web]\nallow_hosts = ['127.0.0.1:{}']", server.port));
    (server, rig)
}

#[test]
fn a_document_is_read_in_the_chat_and_by_read_for_guests_too() {
    let rig = Rig::new().started();
    make_guest(&rig, STRANGER);
    for sender in [OWNER, STRANGER] {
        rig.telegram.post(sender, sender, document(&rig, "Lease.docx", &letter(), "ping-a"));
        rig.expect(sender, "pong-a");
        assert_has(&rig.model.last().said, "The rent is 850.");
        rig.model.script([Reply::call("read", json!({"path": attached(&rig)}))]);
        rig.ask(sender, "again");
        assert_eq!(rig.model.last().results, ["The rent is 850.\n"]);
    }
}

#[test]
fn a_fetched_document_is_shown_as_a_strangers_text_and_kept() {
    let mut files = vec![("application/octet-stream", letter()), ("text/rtf", br"{\rtf1 The rent is 850.}".to_vec())];
    files.extend(installed("pdftotext").then(|| ("application/pdf", pdf(&["The rent is 850."]))));
    let count = files.len();
    let (server, rig) = site(files);
    for number in 0..count {
        let result = call(&rig, "web_fetch", json!({"url": format!("{}/{number}", server.url)}));
        assert_has(result.split("<<<END_EXTERNAL").next().unwrap(), "The rent is 850.");
        let path = result.split("Saved as ").nth(1).unwrap().trim_end_matches(']');
        assert_has(&call(&rig, "read", json!({"path": path})), "The rent is 850.");
    }
}

#[test]
fn text_reads_as_its_writer_saw_it() {
    let rig = obedient("");
    let item = |level, text| format!("<p><pPr><numPr><ilvl val='{level}'/><numId val='1'/></numPr></pPr>{text}</p>");
    let cell = |more, text| format!("<tc><tcPr>{more}</tcPr><p><r><t>{text}</t></r></p></tc>");
    let body = [
        item(
            0,
            "<del><r><delText>30</delText></r></del><moveFrom><r><t>9</t></r></moveFrom><ins><r><t>25</t></r></ins>",
        ),
        item(1, "<r><t>1200</t></r><r><footnoteReference id='7'/></r><r><rPr><vanish/></rPr><t>0</t></r>"),
        item(0, "<r><t>10</t></r><r><rPr><rStyle val='up'/></rPr><t>3</t></r><r><sym font='Symbol' char='F06D'/></r>"),
        format!("<tbl><tr>{}{}</tr>", cell("<gridSpan val='2'/>", "a"), cell("<vMerge val='restart'/>", "5")),
        format!("<tr><trPr><del/></trPr>{}</tr>", cell("", "gone")),
        format!("<tr>{}{}{}</tr></tbl>", cell("", ""), cell("", "b"), cell("<vMerge/>", "")),
    ];
    let numbering = "<abstractNum abstractNumId='0'><lvl ilvl='0'><start val='4'/><lvlText val='%1.'/></lvl><lvl ilvl='1'>\
        <start val='1'/><numFmt val='lowerLetter'/><lvlText val='%1(%2)'/></lvl></abstractNum>\
        <num numId='1'><abstractNumId val='0'/></num>";
    let others = [
        ("numbering", numbering),
        ("styles", "<style styleId='up'><rPr><vertAlign val='superscript'/></rPr></style>"),
        ("footnotes", "<footnote id='7'><p><r><t>Net</t></r></p></footnote>"),
    ];
    let slide = "<sp><p><pPr><buAutoNum type='romanUcPeriod' startAt='4'/></pPr><r><rPr strike='sngStrike'/><t>9</t></r>\
        <r><t>8</t></r></p></sp>";
    let struck = "<style name='s'><text-properties text-line-through-style='solid'/></style>";
    let odt = "<tracked-changes><deletion><p>30</p></deletion></tracked-changes><p><span style-name='s'>9</span>8</p>";
    let book = [
        ("mimetype", "application/epub+zip"),
        ("META-INF/container.xml", "<c><rootfile full-path='b/opf'/></c>"),
        ("b/opf", "<p><item id='a' href='a'/><item id='s' href='s.css'/><itemref idref='a'/></p>"),
        ("b/s.css", "p { margin: 0 } span.up { vertical-align: super }"),
        ("b/a", "<html><ol start='3'><li>10<sup>2</sup>&euro;, 10<span class='up'>3</span></li></ol></html>"),
    ];
    for (file, text) in [
        (
            office("document", &body.concat(), &others),
            "4. 25\n  4(a) 1200[^1]\n[^1]: Net\n5. 10^3 μ\n\n\
             | a | (merged left) | 5 |\n| --- | --- | --- |\n|  | b | (merged up) |\n\n",
        ),
        (office("presentation", "<sldIdLst><sldId r:id='s'/></sldIdLst>", &[("s", slide)]), "## Slide 1\nIV. ~~9~~8\n"),
        (open_document("text", struck, odt), "~~9~~8\n"),
        (
            open_document("presentation", "", "<page><frame><text-box><p>a</p></text-box></frame></page>"),
            "## Slide 1\na\n",
        ),
        (zip(&book), "3. 10^2€, 10^3\n"),
        (br"{\rtf1\ansicpg1251{\fonttbl{\f0 X;}}{\deleted 30}25 \'ec{\super 2} \u8364?\par}".to_vec(), "25 м^2 €\n"),
    ] {
        assert_eq!(read(&rig, &file), text);
    }
}

#[test]
fn a_sheet_keeps_its_columns_and_formats_and_is_read_on_by_lines() {
    let rig = obedient("");
    let styles = "<numFmts><numFmt numFmtId='170' formatCode='0.00 \"€\";[Red]0.00 \"€\"'/></numFmts>\
        <cellXfs><xf/><xf numFmtId='14'/><xf numFmtId='10'/><xf numFmtId='170'/></cellXfs>";
    let first = "<row r='2'><c r='A2' t='s'><v>0</v></c><c r='C2' s='1'><v>46085</v></c><c s='2'><v>0.075</v></c>\
        <c s='3'><f>1-3.675</f><v>-2.675</v></c><c><f>A1*2</f></c></row>";
    let rest: String = (3..9000).map(|number| format!("<row><c><v>{number}</v></c></row>")).collect();
    let sheet = format!("<sheetData>{first}{rest}</sheetData>");
    let parts = [("styles", styles), ("sharedStrings", "<si><t>Gas</t></si>"), ("s", &sheet)];
    let text = read(&rig, &office("workbook", "<sheets><sheet name='Costs' r:id='s'/></sheets>", &parts));
    assert_has(&text, "| 2 | Gas |  | 2026-03-04 | 7.50% | -2.68 € | =A1*2 (not calculated) |\n| 3 | 3 |");
    let (shown, note) = text.rsplit_once("\n[Lines 1 to ").unwrap();
    let number = |line: &str| line.split(' ').nth(1).unwrap().parse::<u32>().unwrap();
    let offset: u32 = note.split("offset=").nth(1).unwrap().trim_end_matches(".]").parse().unwrap();
    let next = call(&rig, "read", json!({"path": "file", "offset": offset, "limit": 1}));
    assert_eq!(number(&next), number(shown.lines().last().unwrap()) + 1);
    let reader = rig.state_dir().join("skills/.built-in/office/read.py");
    assert_has(
        &exec(&rig, &format!("python3 {} file Costs | head -1", reader.display())),
        "Gas,,2026-03-04,0.075,-2.675,",
    );

    let ods = "<table name='T'><table-row number-rows-repeated='1000000'><table-cell number-columns-repeated='999'/></table-row>\
        <table-row><table-cell/><table-cell date-value='2026-03-04'><p>03/04/26</p></table-cell>\
        <table-cell value='-5' number-columns-repeated='2'><p>5</p></table-cell></table-row></table>";
    assert_has(&read(&rig, &open_document("spreadsheet", "", ods)), "| 1000001 |  | 2026-03-04 | -5 | -5 |");
}

#[test]
fn a_pdf_keeps_its_exponents_and_rows() {
    if !installed("pdftotext") {
        return;
    }
    let page =
        "103 is not 10)Tj/F 7 Tf 5 Ts(3)Tj/F 12 Tf 0 Ts 0 -30 Td(Gas)Tj 300 0 Td(40)Tj -300 -14 Td(Oil)Tj 300 0 Td(55";
    let text = read(&obedient(""), &pdf(&[page]));
    assert_has(&text, "103 is not 10^3\n");
    assert_has(&text.split_whitespace().collect::<Vec<_>>().join(" "), "Gas 40 Oil 55");
}

#[test]
fn a_file_that_cannot_be_read_gets_a_sentence_and_any_other_zip_is_only_saved() {
    let rig = Rig::new().started();
    let old = |stream: &str| -> Vec<u8> {
        b"\xd0\xcf\x11\xe0".iter().copied().chain(stream.encode_utf16().flat_map(u16::to_le_bytes)).collect()
    };
    // Its directory says that the last part unpacks to 2 GB.
    let mut bomb = letter();
    let entry = bomb.windows(4).rposition(|it| it == b"PK\x01\x02").unwrap();
    bomb[entry + 24..entry + 28].copy_from_slice(&(2_u32 << 30).to_le_bytes());
    for (name, file, why) in [
        ("a.doc", old("WordDocument\0"), "save it as .docx"),
        ("b.xlsx", old("EncryptedPackage\0"), "without a password"),
        ("c.docx", letter()[..200].to_vec(), "damaged"),
        ("d.docx", bomb, "too large"),
        ("e.docx", office("document", "<p/>", &[]), "no text"),
    ] {
        rig.telegram.post(OWNER, OWNER, document(&rig, name, &file, ""));
        assert_has(&rig.expect(OWNER, &format!("could not read {name}")).text, why);
    }
    assert!(rig.model.requests().is_empty());
    rig.telegram.post(OWNER, OWNER, document(&rig, "f.jar", &zip(&[("a", "b")]), "ping-a"));
    rig.expect(OWNER, "pong-a");
    assert!(attached(&rig).ends_with(".jar") && rig.telegram.showing(OWNER, "could not read f.jar").is_empty());
}

#[test]
fn the_conversion_of_a_page_keeps_what_its_numbers_mean() {
    let pages = [
        (
            r"is <span><span style='display: none;'><math alttext='\pi r^{2}'><mi>π</mi></math></span><img aria-hidden=true alt=x></span> in all",
            r"is $\pi r^{2}$ in all",
        ),
        (
            "<math><semantics><mrow><mfrac>\n<mrow><mi>a</mi><mo>+</mo><mn>1</mn></mrow> <msqrt><mn>2</mn></msqrt></mfrac>\
             <msup><mn>10</mn><mn>3</mn></msup></mrow><annotation>x</annotation></semantics></math>",
            "$((a + 1)/(sqrt(2))) 10^3$",
        ),
        ("<script type='math/tex; mode=display'>a<2^n</script><script>b</script>", "$a<2^n$"),
        ("<div hidden><p><span><math><mn>1</mn></math></span></div>a", "a"),
        (
            "2<sup>n+1</sup>, 2<sup>3</sup>4, 101<sub>2</sub>, 10<sup>−3</sup>, 1<sup>st</sup>",
            "2^(n+1), 2^3 4, 101_2, 10^−3, 1st",
        ),
        ("<pre>10<sup>2</sup></pre>", "```\n10^2\n```"),
        ("<style>.c{color:red}p.a,.b { vertical-align : super }</style>10<span class=b>2</span>", "10^2"),
        ("$19<span class=cents>99</span> 10<span style='vertical-align: super'>2</span>", "$19^99 10^2"),
        ("1<sup>1</sup>&frasl;<sub>2</sub> cups", "1 1/2 cups"),
        ("1<span class=sr-only>+</span><span>1</span><span class=sr-only>/</span><span>2</span>", "1+1/2"),
        ("<strike>9</strike>8 <span style='text-decoration:line-through'>7</span>6", "~~9~~8 ~~7~~6"),
        ("<p class=old-price>20<p>15", "~~20~~\n\n15"),
        (
            "12<sup><a href=#n>3</a></sup> 12<a href=#n><sup>3</sup></a> 12<a href=#n>3</a> 12<sup>[3]</sup>",
            "12[3] 12[3] 12[3] 12[3]",
        ),
        (
            "<ol type=a start=2><li>x<li value=27>y</ol><ol type=I start=9 reversed><li>x<li>y</ol>",
            "b. x\naa. y\n\nIX. x\nVIII. y",
        ),
        (
            "<table><tr><th rowspan=2>a<th colspan=2>b<th rowspan=2>c<tr><td>1<br>200<td><ol start=4><li>d</ol></table>",
            "| a | b | (merged left) | c |\n| --- | --- | --- | --- |\n| (merged up) | 1; 200 | 4. d | (merged up) |",
        ),
        ("<h1>3.11<a class=headerlink href=#a>¶</a></h1>1<p><a href=#b>2</a>", "# 3.11\n\n1\n\n2"),
        ("12<sup><a href=//a.org/>3</a></sup> 5<sup><s>9</s></sup>", "12[3](http://a.org/) 5~~9~~"),
        ("a<sup>b<p>c", "a^b\n\nc"),
    ];
    let (server, rig) = site(pages.iter().map(|(html, _)| ("text/html", html.as_bytes().to_vec())).collect());
    for (number, (_, text)) in pages.iter().enumerate() {
        let result = call(&rig, "web_fetch", json!({"url": format!("{}/{number}", server.url)}));
        assert_has(&result, &format!("/{number}\n\n{text}\n<<<END"));
    }
}

#[test]
fn the_model_makes_a_chart_and_a_sheet_as_the_skill_says_and_looks_at_them() {
    if !installed("rsvg-convert") {
        return;
    }
    let looks = |request: &Request| if files_in(request).is_empty() { obey(request) } else { Reply::text("two bars") };
    let rig = Rig::new().with_brain(looks).started();
    let folder = rig.state_dir().join("skills/.built-in/office");
    let skill = fs::read_to_string(folder.join("SKILL.md")).unwrap().replace("{baseDir}", folder.to_str().unwrap());
    let example = |language| skill.split(&format!("```{language}\n")).nth(1).unwrap().split("```").next().unwrap();
    assert_has(&exec(&rig, example("sh")), "Saved as");
    assert_has(&call(&rig, "read", json!({"path": "media/outbound/costs.png"})), "two bars");
    let chart = fs::read(rig.workspace().join("media/outbound/costs.png")).unwrap();
    assert!(rig.model.requests().iter().any(|request| files_in(request) == [("image/png".to_owned(), chart.clone())]));
    assert_has(
        &guest_call(&rig, "read", json!({"path": "../../media/outbound/costs.png"})),
        "not in this chat's notes",
    );
    assert_has(&exec(&rig, &example("sh").replace("80.5", "80,5")), "like 1234.5");

    rig.write("make.py", example("python"));
    exec(&rig, "python3 make.py");
    let sheet = call(&rig, "read", json!({"path": "media/outbound/costs.xlsx"}));
    assert_has(&sheet, "| 2 | 2027-03-01 | 1,250.50 |\n| 3 |  | 1,250.50 |");
}
