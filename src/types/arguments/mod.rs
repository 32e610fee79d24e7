//! Arguments that a model writes. One `arguments!` declaration gives a struct, the JSON Schema that the model is shown
//! and the reader of what it sends, so the three cannot drift apart.

mod repair;
mod schema;
mod syntax;
#[cfg(test)]
mod tests;

use serde_json::{Map, Value};

pub use repair::unquote;
pub use schema::{Property, Schema};
pub use syntax::{as_text, mended};

#[derive(Debug, PartialEq, thiserror::Error)]
pub enum ArgumentError {
    #[error("The arguments are not valid JSON ({0}). If they were cut off, send less at a time.")]
    NotJson(String),
    #[error("`{0}` is missing.")]
    Missing(String),
    #[error("`{name}` must be {expected}.")]
    Wrong { name: String, expected: String },
    #[error("`{0}` is given twice, with different values.")]
    Twice(String),
    #[error("`{name}` is over {bytes} bytes. Put the rest in a file, and name the file.")]
    TooLong { name: String, bytes: usize },
}

impl ArgumentError {
    pub fn wrong(name: &str, expected: &str) -> Self {
        Self::Wrong { name: name.to_owned(), expected: expected.to_owned() }
    }
}

/// A type that a parameter can have.
pub trait Argument: Sized {
    fn schema() -> Schema;

    /// Takes a value that `Schema::repair` has seen. `name` is for the error.
    fn read(name: &str, value: &Value) -> Result<Self, ArgumentError>;

    /// What stands for a parameter that was left out. `None` makes it a required one.
    fn absent() -> Option<Self> {
        None
    }

    /// What a field of this type adds to its struct's schema. `names` are the field's own and its aliases.
    fn declare(names: &'static [&'static str]) -> Vec<Property> {
        vec![Property::of_field(names, Self::schema(), Self::absent().is_none())]
    }

    fn read_field(field: &str, object: &Map<String, Value>) -> Result<Self, ArgumentError> {
        let name = schema::camel_case(field);
        match object.get(&name) {
            Some(value) => Self::read(&name, value),
            None => Self::absent().ok_or(ArgumentError::Missing(name)),
        }
    }
}

/// Repairs a whole set of arguments, and reads it.
pub fn read<T: Argument>(value: &Value) -> Result<T, ArgumentError> {
    T::read("arguments", &T::schema().repair(value.clone())?)
}

/// The object that a call's arguments must be. Models write none as nothing, or as `null`.
pub fn parse(json: &str) -> Result<Value, ArgumentError> {
    let value = serde_json::from_str(if json.trim().is_empty() { "null" } else { json });
    match unquote(value.map_err(|error| ArgumentError::NotJson(error.to_string()))?) {
        Value::Null => Ok(Map::new().into()),
        object @ Value::Object(_) => Ok(object),
        _ => Err(ArgumentError::wrong("arguments", "a JSON object")),
    }
}

/// Optional text, trimmed. Some models fill in every parameter, so a blank one counts as left out.
pub fn given(text: &Option<String>) -> Option<&str> {
    text.as_deref().map(str::trim).filter(|text| !text.is_empty())
}

/// Declares a struct of parameters. A field `max_results | limit` is `maxResults` to the model, with the alias `limit`.
/// The fields under `rare` work like the others, but are left out of the schema that every request pays for.
macro_rules! arguments {
    (
        $(#[$meta:meta])* $vis:vis struct $name:ident {
            $($(#[$about:meta])* $field_vis:vis $field:ident $(| $alias:ident)*: $type:ty),* $(,)?
        } $(rare {
            $($(#[$rare_about:meta])* $rare_vis:vis $rare:ident $(| $rare_alias:ident)*: $rare_type:ty),* $(,)?
        })?
    ) => {
        $(#[$meta])*
        $vis struct $name {
            $($(#[$about])* $field_vis $field: $type,)*
            $($($(#[$rare_about])* $rare_vis $rare: $rare_type,)*)?
        }

        const _: () = {
            use $crate::types::arguments::{Argument, ArgumentError, Schema};

            impl Argument for $name {
                fn schema() -> Schema {
                    let shown = vec![$(<$type>::declare(&[stringify!($field) $(, stringify!($alias))*])),*];
                    let rare =
                        vec![$($(<$rare_type>::declare(&[stringify!($rare) $(, stringify!($rare_alias))*])),*)?];
                    Schema::of_fields(shown, rare)
                }

                fn read(name: &str, value: &serde_json::Value) -> Result<Self, ArgumentError> {
                    let _object = value.as_object().ok_or_else(|| ArgumentError::wrong(name, "an object"))?;
                    Ok(Self {
                        $($field: Argument::read_field(stringify!($field), _object)?,)*
                        $($($rare: Argument::read_field(stringify!($rare), _object)?,)*)?
                    })
                }
            }
        };
    };
}

/// Declares an enum whose variants are words. Further words for a variant, and the variants under `rare`, are not shown.
macro_rules! choices {
    (
        $vis:vis enum $name:ident { $($variant:ident = $word:literal $(| $alias:literal)*),* $(,)? }
        $(rare { $($rare:ident = $($rare_word:literal)|+),* $(,)? })?
    ) => {
        #[derive(Clone, Copy, Debug, PartialEq)]
        $vis enum $name { $($variant,)* $($($rare,)*)? }

        const _: () = {
            use $crate::types::arguments::{Argument, ArgumentError, Schema};

            impl Argument for $name {
                fn schema() -> Schema {
                    Schema::of_words(&[$($word),*], &[$($($alias,)*)* $($($($rare_word,)+)*)?])
                }

                fn read(name: &str, value: &serde_json::Value) -> Result<Self, ArgumentError> {
                    match value.as_str() {
                        $(Some($word $(| $alias)*) => Ok(Self::$variant),)*
                        $($(Some($($rare_word)|+) => Ok(Self::$rare),)*)?
                        _ => Err(ArgumentError::wrong(name, &format!("one of {}", [$($word),*].join(", ")))),
                    }
                }
            }
        };
    };
}

pub(crate) use {arguments, choices};

impl Argument for String {
    fn schema() -> Schema {
        Schema::Text
    }

    fn read(name: &str, value: &Value) -> Result<Self, ArgumentError> {
        value.as_str().map(str::to_owned).ok_or_else(|| ArgumentError::wrong(name, "a string"))
    }
}

impl Argument for bool {
    fn schema() -> Schema {
        Schema::Boolean
    }

    fn read(name: &str, value: &Value) -> Result<Self, ArgumentError> {
        value.as_bool().ok_or_else(|| ArgumentError::wrong(name, "true or false"))
    }

    fn absent() -> Option<Self> {
        Some(false)
    }
}

impl Argument for f64 {
    fn schema() -> Schema {
        Schema::Number
    }

    fn read(name: &str, value: &Value) -> Result<Self, ArgumentError> {
        let number = value.as_f64().filter(|number| *number >= 0.0);
        number.ok_or_else(|| ArgumentError::wrong(name, "a number, and not negative"))
    }
}

/// A fraction is rounded up.
impl Argument for u64 {
    fn schema() -> Schema {
        Schema::AnyOf(vec![Schema::Integer, Schema::Number])
    }

    fn read(name: &str, value: &Value) -> Result<Self, ArgumentError> {
        Ok(f64::read(name, value)?.ceil() as Self)
    }
}

impl<T: Argument> Argument for Option<T> {
    fn schema() -> Schema {
        T::schema()
    }

    fn read(name: &str, value: &Value) -> Result<Self, ArgumentError> {
        T::read(name, value).map(Some)
    }

    fn absent() -> Option<Self> {
        Some(None)
    }
}

impl<T: Argument> Argument for Vec<T> {
    fn schema() -> Schema {
        Schema::List(Box::new(T::schema()))
    }

    fn read(name: &str, value: &Value) -> Result<Self, ArgumentError> {
        let items = value.as_array().ok_or_else(|| ArgumentError::wrong(name, "a list"))?;
        items.iter().enumerate().map(|(at, item)| T::read(&format!("{name}[{at}]"), item)).collect()
    }

    fn absent() -> Option<Self> {
        Some(Self::new())
    }
}

/// An object whose names are the model's own, such as variables or headers.
pub type Pairs = Vec<(String, String)>;

impl Argument for Pairs {
    fn schema() -> Schema {
        Schema::Object { properties: Vec::new(), others: Some(Box::new(Schema::Any)) }
    }

    fn read(name: &str, value: &Value) -> Result<Self, ArgumentError> {
        let object = value.as_object().ok_or_else(|| ArgumentError::wrong(name, "a JSON object"))?;
        Ok(object.iter().map(|(name, value)| (name.clone(), text_or_json(value))).collect())
    }

    fn absent() -> Option<Self> {
        Some(Self::new())
    }
}

/// Text that may well be JSON, which a model then often writes without the quotes.
pub struct JsonText(pub String);

impl Argument for JsonText {
    fn schema() -> Schema {
        Schema::AnyOf(vec![Schema::Text, Schema::Any])
    }

    fn read(_: &str, value: &Value) -> Result<Self, ArgumentError> {
        Ok(Self(text_or_json(value)))
    }
}

fn text_or_json(value: &Value) -> String {
    value.as_str().map_or_else(|| value.to_string(), str::to_owned)
}

/// Shown as one string, but a list of them is taken too.
pub struct OneOrMore(pub Vec<String>);

impl Argument for OneOrMore {
    fn schema() -> Schema {
        JsonText::schema()
    }

    fn read(name: &str, value: &Value) -> Result<Self, ArgumentError> {
        match unquote(value.clone()) {
            list @ Value::Array(_) => Vec::read(name, &Vec::<String>::schema().repair(list)?).map(Self),
            _ => Ok(Self(vec![String::read(name, &Schema::Text.repair(value.clone())?)?])),
        }
    }
}

/// Shown as required, so that a model gives it, though some calls can do without.
pub struct Expected<T>(pub Option<T>);

impl<T: Argument> Argument for Expected<T> {
    fn schema() -> Schema {
        T::schema()
    }

    fn read(name: &str, value: &Value) -> Result<Self, ArgumentError> {
        Option::read(name, value).map(Self)
    }

    fn absent() -> Option<Self> {
        Some(Self(None))
    }

    fn declare(names: &'static [&'static str]) -> Vec<Property> {
        T::declare(names)
    }
}

/// A struct whose fields stand among those of the struct that holds it.
#[derive(Clone)]
pub struct Inline<T>(pub T);

impl<T: Argument> Argument for Inline<T> {
    fn schema() -> Schema {
        T::schema()
    }

    fn read(name: &str, value: &Value) -> Result<Self, ArgumentError> {
        T::read(name, value).map(Self)
    }

    fn declare(_: &'static [&'static str]) -> Vec<Property> {
        T::schema().into_properties()
    }

    fn read_field(field: &str, object: &Map<String, Value>) -> Result<Self, ArgumentError> {
        Self::read(field, &object.clone().into())
    }
}
