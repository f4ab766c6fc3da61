//! JSON as a [`LineFormat`].

use arrow::array::RecordBatch;
use arrow::datatypes::DataType;
use serde::{Deserialize, Serialize};

use super::encode::JsonEncoder;
use super::parse::parse_block;
use crate::common::config::restrictions::AllowedValues::Values;
use crate::common::config::restrictions::{FALSE, NONE, NOT_LEGACY, Restrictions, TRUE};
use crate::format::text::{
    Block, LineFormat, LineOptions, ParseError, ValueSyntax, get_child_fields,
};
use crate::format::traits::FileWriter;

const SPARK_RESTRICTIONS: &Restrictions = &[
    ("allowbackslashescapinganycharacter", FALSE),
    ("allowcomments", FALSE),
    ("allownonnumericnumbers", TRUE),
    ("allownumericleadingzeros", FALSE),
    ("allowunquotedcontrolchars", FALSE),
    ("allowunquotedfieldnames", FALSE),
    ("charset", Values(&["utf-8", "utf8"])),
    ("columnnameofcorruptrecord", NONE),
    ("enabledatetimeparsingfallback", NOT_LEGACY),
    ("encoding", Values(&["utf-8", "utf8"])),
    ("explodeembeddedarray", NONE),
    ("locale", Values(&["en-us", "en"])),
    ("singlevariantcolumn", NONE),
    ("timestampntzformat", NONE),
];

const HIVE_RESTRICTIONS: &Restrictions = &[
    ("case.insensitive", TRUE),
    ("dots.in.keys", FALSE),
    ("json.binary.format", Values(&["base64"])),
    ("mapping.", NONE),
    ("serialization.encoding", Values(&["utf-8", "utf8"])),
    ("textinputformat.record.delimiter", Values(&["\n"])),
    ("timestamp.formats", NONE),
];

/// The options of a JSON file.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct JsonFormat {
    pub options: LineOptions,
}

impl LineFormat for JsonFormat {
    const NAME: &'static str = "json";
    const EXTENSION: &'static str = ".json";
    const SUPPORTS_NESTED_TYPES: bool = true;

    fn get_restrictions(&self) -> &'static Restrictions {
        match self.options.syntax {
            ValueSyntax::Hive => HIVE_RESTRICTIONS,
            _ => SPARK_RESTRICTIONS,
        }
    }

    fn get_options(&self) -> &LineOptions {
        &self.options
    }

    fn get_options_mut(&mut self) -> &mut LineOptions {
        &mut self.options
    }

    fn parse(&self, block: &Block<'_>) -> Result<Vec<RecordBatch>, ParseError> {
        parse_block(block, &self.options)
    }

    /// The key of an object cannot be nested.
    fn can_encode(&self, data_type: &DataType) -> bool {
        let children = get_child_fields(data_type);
        !(matches!(data_type, DataType::Map(..)) && children[0].data_type().is_nested())
            && children
                .iter()
                .all(|child| self.can_encode(child.data_type()))
    }

    fn create_encoder(&self) -> Box<dyn FileWriter> {
        Box::new(JsonEncoder::new(self.options.clone()))
    }
}
