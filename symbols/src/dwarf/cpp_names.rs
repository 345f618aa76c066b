//! Full names for the C++ functions that gcc gives no linkage name: those that are static, in an anonymous namespace,
//! or lambdas. They are spelt as the demangler would, so that a function's inlined and called copies add up.

use gimli::{AttributeValue, DwAt, DwTag, UnitOffset, UnitRef};
use rustc_hash::FxHashMap;

use super::reader::DwarfReader;

/// How many entries one name may visit. Types and scopes can refer to each other in a circle.
const MOST_VISITS: u32 = 256;

type Die = gimli::DebuggingInformationEntry<DwarfReader>;

/// The scope around each named thing of one unit. DWARF links only to children.
#[derive(Default)]
pub(super) struct ParentScopes(FxHashMap<UnitOffset, UnitOffset>);

fn is_cpp(language: gimli::DwLang) -> bool {
    use gimli::*;
    [
        DW_LANG_C_plus_plus,
        DW_LANG_C_plus_plus_03,
        DW_LANG_C_plus_plus_11,
        DW_LANG_C_plus_plus_14,
        DW_LANG_C_plus_plus_17,
        DW_LANG_C_plus_plus_20,
    ]
    .contains(&language)
}

fn is_scope(tag: DwTag) -> bool {
    use gimli::*;
    [
        DW_TAG_namespace,
        DW_TAG_class_type,
        DW_TAG_structure_type,
        DW_TAG_union_type,
        DW_TAG_enumeration_type,
        DW_TAG_subprogram,
    ]
    .contains(&tag)
}

impl ParentScopes {
    /// `None` for a unit in another language.
    pub(super) fn read(unit: UnitRef<'_, DwarfReader>) -> Option<Self> {
        match unit
            .entries()
            .next_dfs()
            .ok()??
            .attr_value(gimli::DW_AT_language)?
        {
            AttributeValue::Language(language) if is_cpp(language) => Self::scan(unit).ok(),
            _ => None,
        }
    }

    fn scan(unit: UnitRef<'_, DwarfReader>) -> Result<Self, gimli::Error> {
        let mut scopes = Self::default();
        let mut open: Vec<(isize, UnitOffset)> = Vec::new();
        let mut entries = unit.entries_raw(None)?;
        while !entries.is_empty() {
            let (depth, offset) = (entries.next_depth(), entries.next_offset());
            let Some(abbreviation) = entries.read_abbreviation()? else {
                continue;
            };
            entries.skip_attributes(abbreviation.attributes())?;
            while open.pop_if(|(outer, _)| *outer >= depth).is_some() {}
            if is_scope(abbreviation.tag()) {
                scopes
                    .0
                    .extend(open.last().map(|(_, parent)| (offset, *parent)));
                open.push((depth, offset));
            }
        }
        Ok(scopes)
    }

    /// The name of the function of which `offset` is an inlined copy. `None` if the plain name is the right one.
    pub(super) fn function_name(
        &self,
        unit: UnitRef<'_, DwarfReader>,
        offset: UnitOffset,
    ) -> Option<String> {
        let mut speller = CppNameBuilder {
            scopes: self,
            unit,
            visits: MOST_VISITS,
        };
        let declaration = speller.declaration(offset)?;
        let has_c_linkage = declaration.attr(gimli::DW_AT_external).is_some()
            && !self.0.contains_key(&declaration.offset());
        if has_c_linkage {
            None
        } else {
            speller.qualified(offset)
        }
    }
}

struct CppNameBuilder<'a> {
    scopes: &'a ParentScopes,
    unit: UnitRef<'a, DwarfReader>,
    visits: u32,
}

/// Links into other units, which link-time optimisation makes, are not followed.
fn local(link: AttributeValue<DwarfReader>) -> Option<UnitOffset> {
    match link {
        AttributeValue::UnitRef(offset) => Some(offset),
        _ => None,
    }
}

impl CppNameBuilder<'_> {
    fn entry(&mut self, offset: UnitOffset) -> Option<Die> {
        self.visits = self.visits.checked_sub(1)?;
        self.unit.entry(offset).ok()
    }

    fn declaration(&mut self, offset: UnitOffset) -> Option<Die> {
        let entry = self.entry(offset)?;
        match entry
            .attr_value(gimli::DW_AT_abstract_origin)
            .or_else(|| entry.attr_value(gimli::DW_AT_specification))
        {
            Some(link) => self.declaration(local(link)?),
            None => Some(entry),
        }
    }

    fn text(&self, entry: &Die, attribute: DwAt) -> Option<String> {
        let text = self.unit.attr_string(entry.attr_value(attribute)?).ok()?;
        Some(String::from_utf8_lossy(&text).into_owned())
    }

    fn qualified(&mut self, offset: UnitOffset) -> Option<String> {
        let entry = self.declaration(offset)?;
        let is_function = entry.tag() == gimli::DW_TAG_subprogram;
        if is_function && let Some(linkage_name) = self.text(&entry, gimli::DW_AT_linkage_name) {
            return Some(crate::demangle(&linkage_name).into_owned());
        }
        let scope = self.scopes.0.get(&entry.offset()).copied();
        let mut name = match scope {
            Some(scope) => self.qualified(scope)? + "::",
            None => String::new(),
        };
        let unnamed = match entry.tag() {
            gimli::DW_TAG_namespace => "(anonymous namespace)",
            gimli::DW_TAG_structure_type if self.has_call_operator(&entry) => "{lambda}",
            _ => "{unnamed type}",
        };
        name += &self
            .text(&entry, gimli::DW_AT_name)
            .unwrap_or_else(|| unnamed.to_owned());
        if is_function && (scope.is_some() || entry.attr(gimli::DW_AT_external).is_none()) {
            name += &self.parameters(entry.offset())?;
        }
        Some(name)
    }

    fn has_call_operator(&self, structure: &Die) -> bool {
        let Ok(mut cursor) = self.unit.entries_at_offset(structure.offset()) else {
            return false;
        };
        let mut inner = std::iter::from_fn(|| cursor.next_dfs().ok()?.cloned())
            .skip(1)
            .take_while(|entry| entry.depth() > 0);
        inner.any(|entry| {
            entry.depth() == 1
                && self
                    .text(&entry, gimli::DW_AT_name)
                    .is_some_and(|name| name.starts_with("operator()"))
        })
    }

    fn parameters(&mut self, function: UnitOffset) -> Option<String> {
        let unit = self.unit;
        let mut cursor = unit.entries_at_offset(function).ok()?;
        cursor.next_dfs().ok()?;
        let (mut list, mut is_const) = (Vec::new(), false);
        let mut in_pack = false;
        while let Some(child) = cursor.next_dfs().ok()?.filter(|child| child.depth() > 0) {
            if child.depth() == 1 {
                in_pack = child.tag() == gimli::DW_TAG_GNU_formal_parameter_pack;
            } else if !in_pack {
                continue;
            }
            match child.tag() {
                gimli::DW_TAG_unspecified_parameters => list.push("...".to_owned()),
                gimli::DW_TAG_formal_parameter if child.attr(gimli::DW_AT_artificial).is_some() => {
                    is_const |= self.points_to_const(child) == Some(true);
                }
                // A parameter's own `const` is no part of the signature.
                gimli::DW_TAG_formal_parameter => {
                    list.push(self.type_of(child)?.trim_end_matches(" const").to_owned())
                }
                _ => {}
            }
        }
        let qualifier = if is_const { " const" } else { "" };
        Some(format!("({}){qualifier}", list.join(", ")))
    }

    fn target(&mut self, entry: &Die) -> Option<Die> {
        self.entry(local(entry.attr_value(gimli::DW_AT_type)?)?)
    }

    fn points_to_const(&mut self, entry: &Die) -> Option<bool> {
        let target = self.target(entry)?;
        match target.tag() {
            gimli::DW_TAG_pointer_type => {
                Some(self.target(&target)?.tag() == gimli::DW_TAG_const_type)
            }
            _ => self.points_to_const(&target),
        }
    }

    fn type_of(&mut self, user: &Die) -> Option<String> {
        if user.attr_value(gimli::DW_AT_type).is_none() {
            return Some("void".to_owned());
        }
        let entry = self.target(user)?;
        let suffix = match entry.tag() {
            gimli::DW_TAG_pointer_type => match self
                .target(&entry)
                .filter(|target| target.tag() == gimli::DW_TAG_subroutine_type)
            {
                Some(function) => {
                    return Some(format!(
                        "{} (*){}",
                        self.type_of(&function)?,
                        self.parameters(function.offset())?
                    ));
                }
                None => "*",
            },
            gimli::DW_TAG_reference_type => "&",
            gimli::DW_TAG_rvalue_reference_type => "&&",
            gimli::DW_TAG_const_type => " const",
            gimli::DW_TAG_volatile_type => " volatile",
            gimli::DW_TAG_array_type => " []",
            gimli::DW_TAG_restrict_type => "",
            // A C structure goes by the name of its `typedef`.
            gimli::DW_TAG_typedef => match self.target(&entry) {
                Some(target)
                    if target.attr(gimli::DW_AT_name).is_none()
                        && (is_scope(target.tag()) || target.tag() == gimli::DW_TAG_array_type) =>
                {
                    return self.text(&entry, gimli::DW_AT_name);
                }
                _ => "",
            },
            tag if is_scope(tag) => return self.qualified(entry.offset()),
            _ => return Some(as_demangled(&self.text(&entry, gimli::DW_AT_name)?).to_owned()),
        };
        Some(self.type_of(&entry)? + suffix)
    }
}

fn as_demangled(base_type: &str) -> &str {
    match base_type {
        "short int" => "short",
        "short unsigned int" => "unsigned short",
        "long int" => "long",
        "long unsigned int" => "unsigned long",
        "long long int" => "long long",
        "long long unsigned int" => "unsigned long long",
        other => other,
    }
}
