//! The list of file formats.

use std::ops::{Deref, DerefMut};

use serde::{Deserialize, Serialize};

use super::csv::CsvFormat;
use super::json::JsonFormat;
use super::orc::OrcFormat;
use super::parquet::ParquetFormat;
use super::text::{RawTextFormat, TextFormat};
use super::traits::FileFormat;

macro_rules! define_formats {
    ($($variant:ident($options:ty),)*) => {
        /// A file format with its options, in serializable form. Dereferences to [`FileFormat`].
        #[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
        pub enum FileFormatSpec {
            $($variant($options),)*
        }

        impl Deref for FileFormatSpec {
            type Target = dyn FileFormat;

            fn deref(&self) -> &Self::Target {
                match self {
                    $(Self::$variant(format) => format,)*
                }
            }
        }

        impl DerefMut for FileFormatSpec {
            fn deref_mut(&mut self) -> &mut Self::Target {
                match self {
                    $(Self::$variant(format) => format,)*
                }
            }
        }
    };
}

define_formats! {
    Parquet(ParquetFormat),
    Text(TextFormat),
    Orc(OrcFormat),
    Csv(CsvFormat),
    Json(JsonFormat),
    RawText(RawTextFormat),
}
