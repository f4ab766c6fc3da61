//! The functions that implement casts and operators whose results differ from DataFusion's. SQL
//! cannot call them by name.

mod decimal;
mod kernels;
mod registry;

pub use decimal::DecimalOperation;
pub use registry::OPERATORS;
