//! Defines a scalar function by its parameter types, return type and vectorized kernel.

use std::any::Any;
use std::collections::HashMap;
use std::hash::{Hash, Hasher};
use std::sync::Arc;

use arrow::array::ArrayRef;
use arrow::datatypes::{DataType, Field, FieldRef};
use datafusion::common::config::ConfigOptions;
use datafusion::common::{Result, ScalarValue, plan_err};
use datafusion::logical_expr::simplify::{ExprSimplifyResult, SimplifyContext};
use datafusion::logical_expr::{
    ColumnarValue, Expr, ReturnFieldArgs, ScalarFunctionArgs, ScalarUDF, ScalarUDFImpl, Signature,
    Volatility,
};
use jiff::tz::TimeZone;
use parking_lot::Mutex;

use crate::dialect::timestamps::get_session_zone;

/// The type of every `STRING` parameter and result.
pub const STRING_TYPE: DataType = DataType::Utf8View;

/// The most patterns that one expression keeps compiled, if they come from a column.
const MAX_CACHED_PATTERNS: usize = 256;

/// The compiled patterns of one expression in one query, by their text.
type PatternCache = Mutex<HashMap<String, Box<dyn Any + Send>>>;

/// The arguments of a function for one batch.
pub struct Call<'a> {
    pub name: &'static str,
    pub arguments: &'a [ColumnarValue],
    /// The length of the result. It is 1 if every argument is a constant.
    pub row_count: usize,
    pub return_type: &'a DataType,
    pub options: &'a Arc<ConfigOptions>,
    patterns: Option<&'a PatternCache>,
}

impl Call<'_> {
    /// Argument `index` as an array of `row_count` values.
    pub fn get_array(&self, index: usize) -> Result<ArrayRef> {
        self.arguments[index].to_array(self.row_count)
    }

    /// Argument `index` if it is present and constant.
    pub fn get_constant(&self, index: usize) -> Option<&ScalarValue> {
        match self.arguments.get(index)? {
            ColumnarValue::Scalar(value) => Some(value),
            ColumnarValue::Array(_) => None,
        }
    }

    pub fn get_zone(&self) -> Result<TimeZone> {
        get_session_zone(self.options)
    }

    /// The result of `compile` for `pattern`. It is computed once for each query if the function
    /// comes from [`define_pattern_function`].
    pub fn get_compiled<T: Any + Clone + Send>(
        &self,
        pattern: &str,
        compile: impl FnOnce(&str) -> Result<T>,
    ) -> Result<T> {
        let Some(patterns) = self.patterns else {
            return compile(pattern);
        };
        let mut patterns = patterns.lock();
        if let Some(compiled) = patterns.get(pattern).and_then(|any| any.downcast_ref()) {
            return Ok(T::clone(compiled));
        }
        let compiled = compile(pattern)?;
        if patterns.len() < MAX_CACHED_PATTERNS {
            patterns.insert(pattern.to_string(), Box::new(compiled.clone()));
        }
        Ok(compiled)
    }
}

/// The types to which a function's arguments are cast, by Hive's rules.
#[derive(Clone, Debug)]
pub enum Parameters {
    /// These types, of which the given number are required.
    Fixed(Vec<DataType>, usize),
    /// Types computed from the argument types.
    Custom(fn(&[DataType]) -> Result<Vec<DataType>>),
}

#[derive(Clone, Debug)]
pub enum Returns {
    Fixed(DataType),
    /// A type computed from the parameter types.
    Custom(fn(&[DataType]) -> Result<DataType>),
    /// A type computed from the arguments that are literals.
    FromLiterals(fn(&[Option<&ScalarValue>]) -> Result<DataType>),
}

#[derive(Clone, Debug)]
enum PatternCaching {
    Disabled,
    /// The registered function, of which the optimizer makes a `Bound` copy for each expression.
    Unbound,
    Bound(Arc<PatternCache>),
}

/// A deterministic scalar function, identified by its name.
#[derive(Clone, Debug)]
pub struct ScalarFunction {
    name: &'static str,
    aliases: Vec<String>,
    parameters: Parameters,
    returns: Returns,
    kernel: fn(&Call) -> Result<ArrayRef>,
    signature: Signature,
    caching: PatternCaching,
}

/// Creates the function named `names[0]`. The other names are its aliases.
pub fn define_function(
    names: &[&'static str],
    parameters: Parameters,
    returns: Returns,
    kernel: fn(&Call) -> Result<ArrayRef>,
) -> Arc<ScalarUDF> {
    Arc::new(ScalarFunction::new(names, parameters, returns, kernel).into())
}

/// Like [`define_function`], for a `kernel` that calls [`Call::get_compiled`].
pub fn define_pattern_function(
    names: &[&'static str],
    parameters: Parameters,
    returns: Returns,
    kernel: fn(&Call) -> Result<ArrayRef>,
) -> Arc<ScalarUDF> {
    let mut function = ScalarFunction::new(names, parameters, returns, kernel);
    function.caching = PatternCaching::Unbound;
    Arc::new(function.into())
}

impl ScalarFunction {
    fn new(
        names: &[&'static str],
        parameters: Parameters,
        returns: Returns,
        kernel: fn(&Call) -> Result<ArrayRef>,
    ) -> Self {
        Self {
            name: names[0],
            aliases: names[1..].iter().map(ToString::to_string).collect(),
            parameters,
            returns,
            kernel,
            signature: Signature::user_defined(Volatility::Immutable),
            caching: PatternCaching::Disabled,
        }
    }
}

/// Returns `parameter_type` if an argument of `argument_type` is cast to it implicitly.
pub fn coerce_argument(argument_type: &DataType, parameter_type: &DataType) -> Result<DataType> {
    let is_implicit = match argument_type {
        DataType::Null => true,
        DataType::Dictionary(_, values) => return coerce_argument(values, parameter_type),
        _ if parameter_type.is_binary() => argument_type.is_binary() || argument_type.is_string(),
        _ => argument_type.is_nested() == parameter_type.is_nested(),
    };
    if !is_implicit {
        return plan_err!("expected an argument of type {parameter_type}, found {argument_type}");
    }
    Ok(parameter_type.clone())
}

/// The first of `parameter_types` for each argument. `required_count` arguments must be present.
pub fn coerce_arguments(
    argument_types: &[DataType],
    parameter_types: &[DataType],
    required_count: usize,
) -> Result<Vec<DataType>> {
    let count = argument_types.len();
    if !(required_count..=parameter_types.len()).contains(&count) {
        return plan_err!("the function does not take {count} arguments");
    }
    (argument_types.iter().zip(parameter_types))
        .map(|(argument_type, parameter_type)| coerce_argument(argument_type, parameter_type))
        .collect()
}

impl PartialEq for ScalarFunction {
    fn eq(&self, other: &Self) -> bool {
        self.name == other.name
    }
}

impl Eq for ScalarFunction {}

impl Hash for ScalarFunction {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.name.hash(state);
    }
}

impl ScalarUDFImpl for ScalarFunction {
    fn name(&self) -> &str {
        self.name
    }

    fn aliases(&self) -> &[String] {
        &self.aliases
    }

    fn signature(&self) -> &Signature {
        &self.signature
    }

    fn coerce_types(&self, argument_types: &[DataType]) -> Result<Vec<DataType>> {
        match &self.parameters {
            Parameters::Fixed(types, required) => {
                coerce_arguments(argument_types, types, *required)
            }
            Parameters::Custom(coerce_types) => coerce_types(argument_types),
        }
    }

    fn return_type(&self, parameter_types: &[DataType]) -> Result<DataType> {
        match &self.returns {
            Returns::Fixed(data_type) => Ok(data_type.clone()),
            Returns::Custom(get_return_type) => get_return_type(parameter_types),
            Returns::FromLiterals(_) => plan_err!("{} requires literal arguments", self.name),
        }
    }

    fn return_field_from_args(&self, args: ReturnFieldArgs) -> Result<FieldRef> {
        let data_type = if let Returns::FromLiterals(get_return_type) = self.returns {
            get_return_type(args.scalar_arguments)?
        } else {
            let types = (args.arg_fields.iter()).map(|field| field.data_type().clone());
            self.return_type(&types.collect::<Vec<_>>())?
        };
        Ok(Arc::new(Field::new(self.name, data_type, true)))
    }

    fn simplify(&self, args: Vec<Expr>, _: &SimplifyContext) -> Result<ExprSimplifyResult> {
        if !matches!(self.caching, PatternCaching::Unbound) {
            return Ok(ExprSimplifyResult::Original(args));
        }
        let function = ScalarUDF::from(Self {
            caching: PatternCaching::Bound(Arc::default()),
            ..self.clone()
        });
        Ok(ExprSimplifyResult::Simplified(function.call(args)))
    }

    fn invoke_with_args(&self, args: ScalarFunctionArgs) -> Result<ColumnarValue> {
        let is_constant = (args.args.iter()).all(|value| matches!(value, ColumnarValue::Scalar(_)));
        let result = (self.kernel)(&Call {
            name: self.name,
            arguments: &args.args,
            row_count: if is_constant { 1 } else { args.number_rows },
            return_type: args.return_type(),
            options: &args.config_options,
            patterns: match &self.caching {
                PatternCaching::Bound(patterns) => Some(patterns),
                _ => None,
            },
        })?;
        Ok(if is_constant {
            ColumnarValue::Scalar(ScalarValue::try_from_array(&result, 0)?)
        } else {
            ColumnarValue::Array(result)
        })
    }
}
