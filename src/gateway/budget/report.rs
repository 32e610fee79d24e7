//! `/usage` and `peaclaw usage`.

use std::fmt::{self, Write};

use serde::Serialize;
use serde_json::{Value, json};

use super::Budget;
use super::ledger::{Category, DAYS_KEPT, Day, Line, Today};
use crate::config::Budget as Limits;
use crate::gateway::message::{ChatMessage, Report};
use crate::store::StoreError;
use crate::types::{Usage, words};

const USUAL_DAYS: u32 = 7;

#[derive(Default, Serialize)]
struct Sum {
    calls: u64,
    tokens: Usage,
    cache_hit_percent: u64,
    /// `None` if any part has no known price.
    usd: Option<f64>,
    /// The cost of the parts that have one.
    known_usd: f64,
}

impl Sum {
    fn of<'a>(lines: impl IntoIterator<Item = &'a Line>) -> Self {
        let (mut sum, mut priced) = (Self::default(), true);
        for line in lines {
            sum.calls += line.calls;
            sum.tokens.add(line.usage);
            sum.known_usd += line.usd.unwrap_or(0.0);
            priced &= line.usd.is_some();
        }
        Self { cache_hit_percent: sum.tokens.cache_hit_percent(), usd: priced.then_some(sum.known_usd), ..sum }
    }

    fn in_words(&self) -> String {
        match self.usd {
            _ if self.calls == 0 => "nothing spent".to_owned(),
            Some(usd) => dollars(usd),
            None if self.known_usd > 0.0 => format!("at least {}", dollars(self.known_usd)),
            None => "I do not know what my model charges".to_owned(),
        }
    }
}

impl fmt::Display for Sum {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { calls, tokens, cache_hit_percent, .. } = self;
        let plural = if *calls == 1 { "" } else { "s" };
        write!(f, "{calls} call{plural}, {} in ({cache_hit_percent}% from cache), ", tokens.prompt())?;
        write!(f, "{} out, ", tokens.output)?;
        match self.usd {
            Some(usd) => f.write_str(&dollars(usd)),
            None if self.known_usd > 0.0 => write!(f, "{} and an unknown cost", dollars(self.known_usd)),
            None => f.write_str("cost unknown"),
        }
    }
}

/// Rounded up to the cent, so that nothing that costs looks free.
pub fn dollars(usd: f64) -> String {
    let cents = (usd * 100.0 - 1e-9).ceil() as u64;
    format!("${}.{:02}", cents / 100, cents % 100)
}

/// How much of each limit is gone.
pub fn standing(today: &Today, budget: Limits) -> String {
    let (limits, charged) = (today.limits(budget), today.charged());
    let guess = match today.day.lines.iter().any(|line| line.usd.is_none()) {
        true => " (counting models of unknown price as dear ones)",
        false if today.estimated > 0.0 => " (counting your plan's calls as if they were paid for)",
        false => "",
    };
    let tokens = limits.daily_tokens.map(|limit| format!("{} of {limit} tokens", charged.tokens));
    let usd = limits.daily_usd.map(|limit| format!("{} of {}{guess}", dollars(charged.usd), dollars(limit)));
    tokens.into_iter().chain(usd).collect::<Vec<_>>().join(", and ")
}

impl Budget {
    pub fn today_in_words(&self) -> String {
        let today = self.today();
        let limit = today.limits(self.settings.get().budget).daily_usd;
        let limit = limit.map(|limit| format!(" My limit is {} a day.", dollars(limit))).unwrap_or_default();
        format!("Today: {}.{limit}", Sum::of(&today.day.lines).in_words())
    }

    /// For a chat.
    pub fn overview(&self, days: Option<u32>) -> Result<ChatMessage, StoreError> {
        let (count, recent) = self.last_days(days)?;
        let lines: Vec<&Line> = recent.iter().flat_map(|day| &day.lines).collect();
        let total = Sum::of(lines.iter().copied()).in_words();
        let mut text =
            format!("{}\nLast {}: {total}.", self.today_in_words(), words::count(count.unsigned_abs(), "day"));
        for (purpose, sum) in grouped(&lines, |line| purpose(line.category).to_owned()) {
            let _ = write!(text, "\n• {purpose}: {}", sum.in_words());
        }
        Ok(ChatMessage::from(text).details(&self.report(days)?.text))
    }

    /// How many days that is, and those of them on which anything was spent, newest first.
    fn last_days(&self, days: Option<u32>) -> Result<(i64, Vec<Day>), StoreError> {
        let today = self.today().day;
        let stored: Vec<_> = self.db.all::<Day>()?.into_iter().map(|(_, day)| day).collect();
        let count = i64::from(days.unwrap_or(USUAL_DAYS)).clamp(1, DAYS_KEPT);
        let find = |back| [&today].into_iter().chain(&stored).find(|day| day.date.0 == today.date.0 - back);
        Ok((count, (0..count).filter_map(find).filter(|day| !day.lines.is_empty()).cloned().collect()))
    }

    pub fn report(&self, days: Option<u32>) -> Result<Report, StoreError> {
        let (today, budget, (count, days)) = (self.today(), self.settings.get().budget, self.last_days(days)?);
        let lines: Vec<&Line> = days.iter().flat_map(|day| &day.lines).collect();

        let (today_sum, total) = (Sum::of(&today.day.lines), Sum::of(lines.iter().copied()));
        let mut text = format!("Today: {today_sum}\n");
        let standing = standing(&today, budget);
        if !standing.is_empty() {
            let _ = writeln!(text, "Budget: {standing}");
        }
        let _ = writeln!(text, "Last {count} days: {total}");
        let (limits, charged) = (today.limits(budget), today.charged());
        let mut json = json!({
            "today": today_sum,
            "budget": {
                "daily_tokens": limits.daily_tokens,
                "daily_usd": limits.daily_usd,
                "used_tokens": charged.tokens,
                "used_usd": charged.usd,
            },
            "total": total,
        });
        let by_day = days.iter().map(|day| (day.date.to_string(), Sum::of(&day.lines))).collect();
        let by_model = grouped(&lines, |line| line.model.clone());
        let by_cause = grouped(&lines, |line| json!(line.category).as_str().unwrap_or_default().to_owned());
        for (heading, sums) in [("day", by_day), ("model", by_model), ("cause", by_cause)] {
            if !sums.is_empty() {
                let _ = writeln!(text, "\nBy {heading}");
            }
            let mut rows = Vec::new();
            for (name, sum) in sums {
                // The ledger keeps the two together.
                let label = if json!(Category::Guest) == name.as_str() { "family and guests" } else { name.as_str() };
                let _ = writeln!(text, "{label}: {sum}");
                let mut row = json!(sum);
                row[heading] = name.into();
                rows.push(row);
            }
            json[format!("by_{heading}")] = Value::Array(rows);
        }
        Ok(Report::list(text, "", json))
    }
}

fn purpose(category: Category) -> &'static str {
    match category {
        Category::Owner => "Your messages",
        Category::Guest => "Other people's messages",
        Category::Compaction => "Summaries and notes",
        Category::Job => "Scheduled jobs",
        Category::Heartbeat => "My checklist",
        Category::Subagent => "Helpers",
    }
}

fn grouped(lines: &[&Line], name: fn(&Line) -> String) -> Vec<(String, Sum)> {
    let mut sums: Vec<(String, Sum)> = Vec::new();
    for group in lines.iter().map(|line| name(line)) {
        if sums.iter().all(|(other, _)| *other != group) {
            let sum = Sum::of(lines.iter().copied().filter(|line| name(line) == group));
            sums.push((group, sum));
        }
    }
    sums
}
