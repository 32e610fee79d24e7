//! The servers of well-known mail providers, so that an address and a password are all that the mail skill needs.

use crate::types::text::{first_word, has_word};

/// The skill's name.
pub const MAIL: &str = "mail";

const APP_PASSWORD: &str = "If your mail provider has app passwords, make one in its security settings. If not, it is \
                            your usual one. Some providers also have a switch in their settings that lets \
                            other mail apps in, often labelled IMAP. If yours has one, turn it on.";

/// Domains, the IMAP and SMTP servers, and where a password is made. The servers are as Thunderbird lists them.
#[rustfmt::skip]
const PROVIDERS: [(&str, &str, &str); 17] = [
    ("gmail.com googlemail.com", "imap.gmail.com smtp.gmail.com", "Gmail: turn on 2-Step Verification, then https://myaccount.google.com/apppasswords"),
    ("icloud.com me.com mac.com", "imap.mail.me.com smtp.mail.me.com:587", "iCloud: https://account.apple.com, under Sign-In and Security"),
    ("yahoo.com yahoo.ca yahoo.de yahoo.fr yahoo.it yahoo.es yahoo.co.uk yahoo.co.in yahoo.com.au yahoo.com.br ymail.com rocketmail.com",
     "imap.mail.yahoo.com smtp.mail.yahoo.com", "Yahoo: https://login.yahoo.com/account/security"),
    ("aol.com aol.de aol.co.uk aim.com", "imap.aol.com smtp.aol.com", "AOL: https://login.aol.com/account/security"),
    ("fastmail.com fastmail.fm", "imap.fastmail.com smtp.fastmail.com", "Fastmail: in Settings, under Privacy & Security"),
    ("gmx.net gmx.de gmx.at gmx.ch", "imap.gmx.net mail.gmx.net", ""),
    ("gmx.com gmx.us gmx.co.uk gmx.fr gmx.es", "imap.gmx.com mail.gmx.com", ""),
    ("t-online.de magenta.de", "secureimap.t-online.de securesmtp.t-online.de", ""),
    ("posteo.de posteo.net posteo.eu posteo.at posteo.ch", "posteo.de posteo.de", ""),
    ("mail.com email.com", "imap.mail.com smtp.mail.com", ""),
    ("zoho.com zohomail.com", "imap.zoho.com smtp.zoho.com", ""),
    ("yandex.ru yandex.com ya.ru", "imap.yandex.com smtp.yandex.com", ""),
    ("mail.ru inbox.ru list.ru bk.ru", "imap.mail.ru smtp.mail.ru", ""),
    ("orange.fr wanadoo.fr", "imap.orange.fr smtp.orange.fr", ""),
    ("libero.it", "imapmail.libero.it smtp.libero.it", ""),
    ("btinternet.com", "mail.btinternet.com mail.btinternet.com", ""),
    ("web.de", "imap.web.de smtp.web.de", ""),
];
const NAMED_FIRST: usize = 3;

/// The first labels of the domains of providers that take no password from a mail program.
const CLOSED: [(&str, &str); 2] = [("outlook hotmail live msn", "Microsoft"), ("proton protonmail pm", "Proton")];

#[derive(Debug, PartialEq, thiserror::Error)]
#[error(
    "{0} lets no program such as me into a mailbox with a password. You could have your mail forwarded to another \
         provider, such as Gmail, and connect that."
)]
pub struct Closed(&'static str);

pub struct Mailbox {
    servers: String,
    password_page: &'static str,
}

impl Mailbox {
    /// `None` if that is no address. A domain that is not listed is taken to have the usual names.
    pub fn of(address: &str) -> Result<Option<Self>, Closed> {
        let is_plain = |c: char| c.is_alphanumeric() || "@.-_+".contains(c);
        let domain = address.split_once('@').map(|(_, domain)| domain.to_lowercase());
        let domain = domain.filter(|it| it.contains('.') && !it.contains('@') && address.chars().all(is_plain));
        let Some(domain) = domain else { return Ok(None) };
        if let Some((_, company)) =
            CLOSED.iter().find(|it| has_word(it.0, domain.split('.').next().unwrap_or_default()))
        {
            return Err(Closed(company));
        }
        Ok(Some(match PROVIDERS.iter().find(|(domains, ..)| has_word(domains, &domain)) {
            Some((_, servers, password_page)) => Self { servers: (*servers).to_owned(), password_page },
            None => Self { servers: format!("imap.{domain} smtp.{domain}"), password_page: "" },
        }))
    }

    pub fn advice(&self) -> String {
        match self.password_page {
            "" => APP_PASSWORD.to_owned(),
            page => format!("Your usual one will not do, so make an app password.\n{page}"),
        }
    }

    pub fn usual_advice() -> String {
        let pages: String = PROVIDERS.iter().take(NAMED_FIRST).map(|(.., page)| format!("\n{page}")).collect();
        format!("Most providers want an app password, which you make in their security settings.{pages}")
    }
}

/// The skill's key, `ADDRESS IMAP_HOST SMTP_HOST PASSWORD`, from that or from `ADDRESS PASSWORD`. `None` if it is neither.
pub fn account(given: &str) -> Result<Option<String>, Closed> {
    let (address, rest) = first_word(given);
    let words: Vec<_> = rest.split_whitespace().collect();
    if words.len() > 2 && words[..2].iter().all(|word| word.contains('.')) {
        return Ok(Some(given.to_owned()));
    }
    Ok(Mailbox::of(address)?
        .filter(|_| !rest.is_empty())
        .map(|mailbox| format!("{address} {} {rest}", mailbox.servers)))
}
