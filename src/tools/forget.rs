//! `forget`. It erases nothing itself: the person is shown what was found, and a button.

use super::{Call, Failure, Plan, Tool, ToolRequest};
use crate::types::Phrases;
use crate::types::arguments::arguments;

pub const TOOLS: &[Tool] = &[Tool::new::<Forget>(
    "forget",
    "When asked to forget something, use this and edit no file. Every sentence with one of the phrases goes from notes \
     and past chat, once they confirm. Give the exact names, numbers or word pairs that give it away, as each was written.",
)
.for_guests()];

arguments! {
    struct Forget { phrases | words | query: Vec<String> }
}

impl ToolRequest for Forget {
    fn plan<'a>(self, call: &'a Call<'a>) -> Result<Plan<'a>, Failure> {
        let phrases =
            Phrases::new(&self.phrases).ok_or("Give up to 20 short `phrases`, each of three letters or more.")?;
        Ok(Plan::look(async { Ok(call.host.offer_to_forget(phrases).await?) }))
    }
}
