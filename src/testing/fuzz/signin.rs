use super::{Callback, Challenge};
use crate::testing::fuzz::check::Check;

pub const CHECKS: &[Check] = &[
    Check {
        name: "sign-in-address",
        run: |bytes| Callback::find(&String::from_utf8_lossy(bytes))?.code.map(drop),
        samples: &[b"at <http://127.0.0.1:1455/auth/callback/S1?code=a%2Fb&amp;iss=https%3A%2F%2Fa>."],
    },
    Check {
        name: "sign-in-challenge",
        run: |bytes| Challenge::parse(&String::from_utf8_lossy(bytes)).scopes.pop().map(drop),
        samples: &[br#"Basic realm="a", Bearer scope="a \"b", error=invalid_token, resource_metadata="https://a/m""#],
    },
];
