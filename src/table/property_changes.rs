//! `SET TBLPROPERTIES` and `UNSET TBLPROPERTIES`.

use std::collections::BTreeMap;

use crate::common::config::secrets::is_secret;

/// Each key with its new value, or with `None` to remove it.
#[derive(Debug)]
pub struct PropertyChanges(pub Vec<(String, Option<String>)>);

impl PropertyChanges {
    /// Keys are matched case-insensitively, and credentials are not stored. As in Hive and Spark,
    /// the key `comment` stands for the `COMMENT` clause.
    pub fn apply_to(
        &self,
        properties: &mut BTreeMap<String, String>,
        comment: &mut Option<String>,
    ) {
        for (key, value) in &self.0 {
            properties.retain(|other_key, _| !other_key.eq_ignore_ascii_case(key));
            match value {
                _ if key.eq_ignore_ascii_case("comment") => comment.clone_from(value),
                Some(value) if !is_secret(key, value) => {
                    properties.insert(key.clone(), value.clone());
                }
                _ => {}
            }
        }
    }
}
