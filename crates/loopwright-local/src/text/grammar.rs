//! Compiles schemas into llguidance matchers, which say what tokens may come next.

use std::sync::{Arc, LazyLock};
use std::thread;

use llguidance::api::TopLevelGrammar;
use llguidance::toktrie::{TokEnv, TokRxInfo, TokTrie, TokenizerEnv};
use llguidance::{Matcher, ParserFactory};
use serde_json::{Value, json};

use super::Vocabulary;
use crate::error::{Result, one_line};
use crate::{Error, Tool};

type Factory = Result<ParserFactory, String>;

pub(crate) struct Grammars {
    factory: Arc<LazyLock<Factory, Box<dyn FnOnce() -> Factory + Send>>>,
}

impl Grammars {
    /// Indexing the vocabulary takes a while, so it goes on while the weights are loaded.
    pub fn new(vocabulary: &Vocabulary) -> Self {
        let vocabulary = vocabulary.clone();
        let grammars = Self { factory: Arc::new(LazyLock::new(Box::new(move || index(vocabulary)))) };
        let factory = grammars.factory.clone();
        thread::spawn(move || {
            LazyLock::force(&factory);
        });
        grammars
    }

    /// Matches one JSON value.
    pub(super) fn json(&self, schema: &Value) -> Result<Matcher> {
        self.compile(TopLevelGrammar::from_json_schema(with_layout(schema.clone())))
            .map_err(|reason| Error::Request(format!("the output schema cannot be enforced ({reason}); simplify it")))
    }

    /// Matches the text that a Lark grammar describes.
    pub(super) fn lark(&self, grammar: &str) -> Result<Matcher> {
        self.compile(TopLevelGrammar::from_lark(grammar.to_owned()))
            .map_err(|reason| Error::Request(format!("the grammar cannot be enforced ({reason}); correct it")))
    }

    /// Matches what stands between the tags of a call to one of `tools`.
    pub(super) fn call(&self, tools: &[Tool]) -> Result<Matcher> {
        self.compile(call_grammar(tools)).map_err(|reason| {
            let fails = |tool: &&Tool| self.compile(call_grammar(std::slice::from_ref(tool))).is_err();
            let culprit = tools.iter().find(fails).map_or("the tools", |tool| &tool.name);
            Error::Request(format!(
                "the schema of {culprit} cannot be enforced ({reason}); simplify it or leave the tool out"
            ))
        })
    }

    fn compile(&self, grammar: TopLevelGrammar) -> Result<Matcher, String> {
        let factory = LazyLock::force(&self.factory).as_ref()?;
        let parser = factory.create_parser(grammar).map_err(one_line)?;
        Ok(Matcher::new(Ok(parser)))
    }
}

fn call_grammar(tools: &[Tool]) -> TopLevelGrammar {
    let choices: Vec<_> = (0..tools.len()).map(|index| format!("call_{index}")).collect();
    let mut lark = format!("start: {}\n", choices.join(" | "));
    for (index, tool) in tools.iter().enumerate() {
        // Lark's strings are written like JSON's.
        let opening = json!(format!("\n{{\"name\": {}, \"arguments\": ", json!(tool.name)));
        let schema = with_layout(as_arguments(tool.schema.clone()));
        lark += &format!("call_{index}: {opening} arguments_{index} \"}}\\n\"\n");
        lark += &format!("arguments_{index}: %json {schema}\n");
    }
    TopLevelGrammar::from_lark(lark)
}

/// Arguments are an object. And though a schema allows keys that it does not list, a small model
/// that starts to invent them seldom stops.
fn as_arguments(schema: Value) -> Value {
    let mut schema = if schema == true { json!({}) } else { schema };
    if let Value::Object(keywords) = &mut schema {
        keywords.entry("type").or_insert(json!("object"));
        let is_listed = |name: &Value| name.as_str().is_some_and(|name| keywords["properties"].get(name).is_some());
        let lists_every_key = keywords.contains_key("properties")
            && !["allOf", "anyOf", "oneOf", "$ref"].iter().any(|key| keywords.contains_key(*key))
            && keywords.get("required").and_then(Value::as_array).is_none_or(|names| names.iter().all(is_listed));
        if lists_every_key {
            keywords.entry("additionalProperties").or_insert(json!(false));
        }
    }
    schema
}

/// Fixes the white space, which a model could otherwise write without end.
fn with_layout(schema: Value) -> Value {
    let mut schema = if schema == true { json!({}) } else { schema };
    if let Value::Object(keywords) = &mut schema {
        let options = json!({
            "whitespace_flexible": false,
            "item_separator": ", ",
            "key_separator": ": ",
            // Keywords that no grammar can express, such as `uniqueItems`, are passed over.
            "lenient": true,
            "coerce_one_of": true,
        });
        keywords.insert("x-guidance".into(), options);
    }
    schema
}

fn index(vocabulary: Vocabulary) -> Factory {
    let info = TokRxInfo::new(vocabulary.len() as u32, vocabulary.stop_token());
    let trie = TokTrie::from(&info, vocabulary.all_bytes());
    let tokens: TokEnv = Arc::new(Tokens { vocabulary, trie });
    let mut factory = ParserFactory::new_simple(&tokens).map_err(one_line)?;
    factory.quiet();
    Ok(factory)
}

/// Our vocabulary, as llguidance wants to see it.
struct Tokens {
    vocabulary: Vocabulary,
    trie: TokTrie,
}

impl TokenizerEnv for Tokens {
    fn tok_trie(&self) -> &TokTrie {
        &self.trie
    }

    fn tokenize_bytes(&self, bytes: &[u8]) -> Vec<u32> {
        self.trie.tokenize_with_greedy_fallback(bytes, |text| {
            let tokens = self.vocabulary.encode(&self.vocabulary.quote(text));
            tokens.unwrap_or_else(|_| self.trie.greedy_tokenize(text.as_bytes()))
        })
    }
}
