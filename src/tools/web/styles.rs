//! The few rules of a page's own style sheet that change what a number means. Editors export exponents by class.

const MEANINGFUL: [&str; 3] = ["vertical-align:super", "vertical-align:sub", "line-through"];
const MOST_CLASSES: usize = 200;
const LONGEST_RULE: usize = 2048;

#[derive(Default)]
pub struct Styles {
    /// Since the last brace.
    pending: Vec<u8>,
    selectors: String,
    classes: Vec<(String, &'static str)>,
}

impl Styles {
    pub fn read(&mut self, css: &[u8]) {
        for &byte in css {
            if byte == b'{' || byte == b'}' {
                let text = String::from_utf8_lossy(&std::mem::take(&mut self.pending)).into_owned();
                let selectors = std::mem::replace(&mut self.selectors, text);
                if byte == b'}' {
                    self.add_rule(&selectors);
                }
            } else if self.pending.len() < LONGEST_RULE {
                self.pending.push(byte);
            }
        }
    }

    /// Only for a class alone, or with a tag: any other selector has conditions.
    fn add_rule(&mut self, selectors: &str) {
        let declarations = std::mem::take(&mut self.selectors).replace(char::is_whitespace, "");
        let is_name = |name: &str| name.chars().all(|c| c.is_alphanumeric() || "-_".contains(c));
        for meaning in MEANINGFUL.into_iter().filter(|meaning| declarations.contains(meaning)) {
            for (tag, class) in selectors.split(',').filter_map(|selector| selector.trim().split_once('.')) {
                if is_name(tag) && is_name(class) && self.classes.len() < MOST_CLASSES {
                    self.classes.push((class.to_owned(), meaning));
                }
            }
        }
    }

    /// As declarations, for the value of a `class` attribute.
    pub fn of(&self, classes: &str) -> String {
        let applies = |(class, _): &&(String, &str)| classes.split_ascii_whitespace().any(|own| own == class);
        self.classes.iter().filter(applies).flat_map(|(_, meaning)| [";", meaning]).collect()
    }
}
