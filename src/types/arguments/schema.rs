//! The shape of arguments: written as JSON Schema for a model, and read from an MCP server's.

use std::fmt;

use serde_json::Value;

/// A schema may refer to itself. What lies beyond these bounds is taken as `Any`.
const DEEPEST: usize = 12;
const MOST_PARTS: usize = 5000;

#[derive(Debug)]
pub enum Schema {
    Any,
    Null,
    Boolean,
    Integer,
    Number,
    Text,
    /// One of these words, of which the first `shown` are shown.
    Choice {
        words: Vec<String>,
        shown: usize,
    },
    List(Box<Schema>),
    /// Without `others`, a name that is no property's is dropped.
    Object {
        properties: Vec<Property>,
        others: Option<Box<Schema>>,
    },
    /// Shown as the first.
    AnyOf(Vec<Schema>),
}

#[derive(Debug)]
pub struct Property {
    pub(super) name: String,
    pub(super) aliases: &'static [&'static str],
    pub(super) schema: Schema,
    pub(super) is_required: bool,
    is_shown: bool,
}

impl Property {
    pub(super) fn of_field(names: &'static [&'static str], schema: Schema, is_required: bool) -> Self {
        Self { name: camel_case(names[0]), aliases: &names[1..], schema, is_required, is_shown: true }
    }
}

impl Schema {
    pub fn of_fields(shown: Vec<Vec<Property>>, rare: Vec<Vec<Property>>) -> Self {
        let rare = rare.into_iter().flatten().map(|property| Property { is_shown: false, ..property });
        Self::Object { properties: shown.into_iter().flatten().chain(rare).collect(), others: None }
    }

    pub fn of_words(shown: &[&str], rare: &[&str]) -> Self {
        Self::Choice { words: shown.iter().chain(rare).map(|word| (*word).to_owned()).collect(), shown: shown.len() }
    }

    pub(super) fn into_properties(self) -> Vec<Property> {
        if let Self::Object { properties, .. } = self { properties } else { Vec::new() }
    }

    /// An object with the properties of both.
    pub fn and(self, other: Self) -> Self {
        Self::of_fields(vec![self.into_properties(), other.into_properties()], Vec::new())
    }

    /// Has these rare properties shown after all.
    pub fn show(&mut self, names: &[&str]) {
        if let Self::Object { properties, .. } = self {
            properties.iter_mut().for_each(|property| property.is_shown |= names.contains(&property.name.as_str()));
        }
    }

    /// Reads as much of a JSON Schema as says what type a value has.
    pub fn of_json(schema: &Value) -> Self {
        Reader { root: schema, parts: 0 }.read(schema, 0)
    }
}

/// JSON Schema, of the part that every provider takes. Properties keep their order, which a server's grammar follows.
impl fmt::Display for Schema {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Any | Self::Null | Self::Text => f.write_str(r#"{"type":"string"}"#),
            Self::Boolean => f.write_str(r#"{"type":"boolean"}"#),
            Self::Integer => f.write_str(r#"{"type":"integer"}"#),
            Self::Number => f.write_str(r#"{"type":"number"}"#),
            Self::Choice { words, shown } => {
                write!(f, r#"{{"type":"string","enum":{}}}"#, Value::from(&words[..*shown]))
            }
            Self::List(item) => write!(f, r#"{{"type":"array","items":{item}}}"#),
            // Some servers can only answer `{}` for an object that has no properties.
            Self::Object { others: Some(_), .. } => f.write_str(r#"{"type":"string","description":"JSON object"}"#),
            Self::Object { properties, .. } => {
                let shown = || properties.iter().filter(|property| property.is_shown);
                let listed: Vec<_> = shown().map(|it| format!("{}:{}", Value::from(&*it.name), it.schema)).collect();
                write!(f, r#"{{"type":"object","properties":{{{}}}"#, listed.join(","))?;
                match shown().filter(|it| it.is_required).map(|it| it.name.as_str()).collect::<Vec<_>>() {
                    required if required.is_empty() => f.write_str("}"),
                    required => write!(f, r#","required":{}}}"#, Value::from(required)),
                }
            }
            Self::AnyOf(all) => all.first().unwrap_or(&Self::Any).fmt(f),
        }
    }
}

struct Reader<'a> {
    root: &'a Value,
    parts: usize,
}

impl Reader<'_> {
    fn read(&mut self, schema: &Value, depth: usize) -> Schema {
        self.parts += 1;
        if depth > DEEPEST || self.parts > MOST_PARTS {
            return Schema::Any;
        }
        let root = self.root;
        let referred = schema["$ref"].as_str().and_then(|path| root.pointer(path.strip_prefix('#')?));
        let wrapped = schema["allOf"].as_array().filter(|all| all.len() == 1).and_then(|all| all.first());
        if let Some(inner) = referred.or(wrapped).filter(|_| schema["properties"].is_null()) {
            return self.read(inner, depth + 1);
        }
        let alternatives = schema["anyOf"].as_array().or(schema["oneOf"].as_array());
        match (&schema["type"], alternatives) {
            (Value::String(kind), _) => self.read_kind(kind, schema, depth),
            (Value::Array(kinds), _) => {
                let kinds = kinds.iter().filter_map(Value::as_str).take(8);
                Schema::AnyOf(kinds.map(|kind| self.read_kind(kind, schema, depth)).collect())
            }
            _ if schema["properties"].is_object() => self.read_kind("object", schema, depth),
            (_, Some(all)) => Schema::AnyOf(all.iter().map(|one| self.read(one, depth + 1)).collect()),
            _ => choice(schema).unwrap_or(Schema::Any),
        }
    }

    fn read_kind(&mut self, kind: &str, schema: &Value, depth: usize) -> Schema {
        match kind {
            "null" => Schema::Null,
            "boolean" => Schema::Boolean,
            "integer" => Schema::Integer,
            "number" => Schema::Number,
            "string" => choice(schema).unwrap_or(Schema::Text),
            "array" => Schema::List(Box::new(self.read(&schema["items"], depth + 1))),
            "object" => {
                let required = |name: &str| schema["required"].as_array().is_some_and(|all| all.contains(&name.into()));
                let property = |(name, inner): (&String, &Value)| Property {
                    name: name.clone(),
                    aliases: &[],
                    schema: self.read(inner, depth + 1),
                    is_required: required(name),
                    is_shown: true,
                };
                let properties = schema["properties"].as_object().into_iter().flatten().map(property).collect();
                let others = Some(Box::new(self.read(&schema["additionalProperties"], depth + 1)));
                Schema::Object { properties, others }
            }
            _ => Schema::Any,
        }
    }
}

fn choice(schema: &Value) -> Option<Schema> {
    let all = schema["enum"].as_array().map_or(std::slice::from_ref(&schema["const"]), Vec::as_slice);
    Some(Schema::of_words(&all.iter().map(Value::as_str).collect::<Option<Vec<_>>>()?, &[]))
}

/// A field's name as the model knows it.
pub(super) fn camel_case(field: &str) -> String {
    let mut words = field.trim_start_matches("r#").split('_');
    let mut camel = words.next().unwrap_or_default().to_owned();
    for word in words {
        let mut letters = word.chars();
        camel.extend(letters.next().map(|first| first.to_ascii_uppercase()));
        camel.extend(letters);
    }
    camel
}
