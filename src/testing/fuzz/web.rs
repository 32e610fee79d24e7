use super::{Span, Url, Window, page, search};
use crate::testing::fuzz::check::{Check, text};

const PAGES: &[&[u8]] = &[
    b"<div><title>A</title><nav>b</nav><main><h1>c &amp; &#150;&eacute;</h1><p><a href='../d?e'><b>f</b></a><img alt=g src=h>\
      <ol start=9><li>i<ul><li><blockquote>j</ul></ol><pre>k\n l<br></pre><script>'</p>'</script><!-- m -->",
    b"<meta charset=latin1><base href=//b.org><table><tr><th>a|<td><code>b</code><tr><td hidden>c<td><h2>d</table>",
    b"<style>.a{vertical-align:super}</style>1<sup>2</sup>/<sub>3</sub><i class=a>4</i><del>5</del><math><mfrac><mn>6</mn>\
      </mfrac></math><ol type=i reversed start=2><li value=3></ol><table><tr><td rowspan=2 colspan=2>a<tr><td>b</table>",
];

pub const CHECKS: &[Check] = &[
    Check { name: "html", run: html, samples: PAGES },
    Check {
        name: "search-page",
        run: hits,
        samples: &[b"<a class='result__a' href='/l/?uddg=https%3A%2F%2Fa.org'>b &amp; <b>c</b></a><p class=result__snippet>d</p>"],
    },
];

/// A window holds no more than it may, and is a stretch of the whole page.
fn html(bytes: &[u8]) -> Option<()> {
    let (text, base) = (text(bytes), Url::parse("https://a.org/b/c")?);
    let read = |offset, chars| {
        let window = Window::new(Span { offset, chars, bytes: 4 * chars });
        let (title, window) = page::convert(&mut text.as_bytes(), base.clone(), true, window);
        assert!(title.len() <= 200);
        window.finish().0
    };
    assert_eq!(read(5, 20), read(0, 1000).chars().skip(5).take(20).collect::<String>());
    Some(())
}

/// No text is gathered twice. A zero byte becomes three.
fn hits(bytes: &[u8]) -> Option<()> {
    let text = text(bytes);
    let hits = search::from_page(&text).ok()?;
    assert!(hits.iter().map(|hit| hit.title.len() + hit.snippet.len()).sum::<usize>() <= 3 * text.len());
    hits.first().map(drop)
}
