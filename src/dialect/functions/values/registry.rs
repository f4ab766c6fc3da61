//! Lists the functions of every family.

use super::aggregate::{basic, finalizers, statistical, window};
use super::conditional;
use super::datetime::{arithmetic, conversion, current, fields};
use super::math::{floating, integer, random, rounding};
use crate::dialect::functions::list::Functions;

pub fn register_functions(functions: &mut Functions) {
    let scalar_families = [
        conditional::create_functions(),
        arithmetic::create_functions(),
        conversion::create_functions(),
        current::create_functions(),
        fields::create_functions(),
        floating::create_functions(),
        integer::create_functions(),
        random::create_functions(),
        rounding::create_functions(),
        finalizers::create_functions(),
    ];
    functions.scalar.extend(scalar_families.concat());
    functions.aggregate.extend(basic::create_functions());
    functions.aggregate.extend(statistical::create_functions());
    functions.window.extend(window::create_functions());
}
