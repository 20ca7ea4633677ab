//! Cuts a file into the parts that can each be used or not: functions, types, fields,
//! methods, constants and imports.

use super::tokens::Code;
use quote::{ToTokens, quote};
use std::path::{Path, PathBuf};
use syn::{Fields, ImplItem, Item, ItemImpl, TraitItem, Type, UseTree, Visibility};

pub struct Source {
    /// The files at or below this path, less their ending, see its private parts.
    pub scope: PathBuf,
    /// Which of `MODULES` it is in.
    pub module: Option<&'static str>,
    pub parts: Vec<Part>,
}

pub struct Part {
    /// Any one of these mentions uses it. With none, any use of its file does.
    pub names: Vec<String>,
    /// The type that must be in use as well.
    pub owner: Option<String>,
    pub public: bool,
    /// Once it is used, `type NAME` counts as mentioned.
    pub defines_type: Option<String>,
    /// Whether it continues the part before, as a field does its struct.
    pub continues: bool,
    pub is_trait: bool,
    pub kind: Kind,
    pub code: Code,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Kind {
    Code,
    Import,
    /// `mod name;`
    Module,
}

impl Source {
    pub fn parse(path: &Path, module: Option<&'static str>, text: &str) -> Self {
        let mut cutter = Cutter { path, context: quote!(), parts: Vec::new() };
        match syn::parse_file(text) {
            Ok(file) => file.items.iter().for_each(|item| cutter.item(item)),
            // The compiler reports the syntax error better than this could.
            Err(_) => drop(cutter.add(Vec::new(), None, text)),
        }
        let whole_folder = path.ends_with("mod.rs")
            || path.ends_with("main.rs")
            || path.ends_with("lib.rs");
        let scope = if whole_folder {
            path.with_file_name("")
        } else {
            path.with_extension("")
        };
        Self { scope, module, parts: cutter.parts }
    }
}

struct Cutter<'a> {
    path: &'a Path,
    /// The attributes of the enclosing modules, such as `cfg`.
    context: proc_macro2::TokenStream,
    parts: Vec<Part>,
}

impl Cutter<'_> {
    fn add(
        &mut self,
        names: Vec<String>,
        owner: Option<String>,
        code: impl ToTokens,
    ) -> &mut Part {
        let context = &self.context;
        let code = Code::of(quote!(#context #code), owner.as_deref(), self.path);
        self.parts.push_mut(Part {
            names,
            owner,
            public: true,
            defines_type: None,
            continues: false,
            is_trait: false,
            kind: Kind::Code,
            code,
        })
    }

    fn named(
        &mut self,
        name: &syn::Ident,
        visibility: &Visibility,
        code: impl ToTokens,
    ) {
        self.add(vec![name.to_string()], None, code).public = is_public(visibility);
    }

    fn definition(
        &mut self,
        name: &syn::Ident,
        visibility: &Visibility,
        code: impl ToTokens,
    ) {
        let part = self.add(vec![name.to_string()], None, code);
        (part.public, part.defines_type) =
            (is_public(visibility), Some(name.to_string()));
    }

    fn item(&mut self, item: &Item) {
        match item {
            // A lesson's own `main`, which no experiment calls.
            Item::Fn(function) if function.sig.ident == "main" => {}
            Item::Fn(one) => self.named(&one.sig.ident, &one.vis, item),
            Item::Const(one) => self.named(&one.ident, &one.vis, item),
            Item::Static(one) => self.named(&one.ident, &one.vis, item),
            Item::Enum(one) => self.definition(&one.ident, &one.vis, item),
            Item::Type(one) => {
                self.named(&one.ident, &one.vis, item);
                self.renames(&one.ident, &type_name(&one.ty));
            }
            Item::Struct(one) => self.structure(one),
            Item::Impl(block) => self.implementation(block),
            Item::Trait(one) => {
                let methods = one.items.iter().filter_map(|item| match item {
                    TraitItem::Fn(method) => Some(format!(".{}", method.sig.ident)),
                    _ => None,
                });
                let names = methods.chain([one.ident.to_string()]).collect();
                let part = self.add(names, None, item);
                (part.is_trait, part.defines_type) =
                    (true, Some(one.ident.to_string()));
            }
            Item::Use(one) => {
                let first = self.parts.len();
                self.import(&one.tree, one, quote!());
                self.mark_from(first, Kind::Import);
            }
            Item::Macro(one) => drop(self.add(
                Vec::from_iter(one.ident.iter().map(|name| name.to_string())),
                None,
                item,
            )),
            Item::Mod(one) => {
                let attributes = &one.attrs;
                let outer = self.context.clone();
                self.context = quote!(#outer #(#attributes)*);
                match &one.content {
                    _ if self.context.to_string().contains("cfg (test)") => {}
                    Some((_, items)) => items.iter().for_each(|item| self.item(item)),
                    None => {
                        self.named(&one.ident, &one.vis, &one.ident);
                        self.mark_from(self.parts.len() - 1, Kind::Module);
                    }
                }
                self.context = outer;
            }
            _ => drop(self.add(Vec::new(), None, item)),
        }
    }

    fn mark_from(&mut self, first: usize, kind: Kind) {
        self.parts[first..].iter_mut().for_each(|part| part.kind = kind);
    }

    /// `New::function` may be `Old::function`.
    fn renames(&mut self, new: &syn::Ident, old: &str) {
        let part = self.parts.last_mut().expect("the renaming part was just added");
        part.code.aliases.push((new.to_string(), old.into()));
    }

    fn structure(&mut self, one: &syn::ItemStruct) {
        let Fields::Named(fields) = &one.fields else {
            return self.definition(&one.ident, &one.vis, one);
        };
        let syn::ItemStruct { attrs, ident, generics, .. } = one;
        self.definition(ident, &one.vis, quote!(#(#attrs)* struct #ident #generics));
        for field in &fields.named {
            let name = field.ident.to_token_stream().to_string();
            let names = vec![format!("field {name}"), name];
            self.add(names, Some(ident.to_string()), field).continues = true;
        }
    }

    fn implementation(&mut self, block: &ItemImpl) {
        let ItemImpl { attrs, generics, self_ty, .. } = block;
        let owner = type_name(self_ty);
        if let Some((path, _)) = &block.trait_ {
            // Operators, drops and conversions are used without being named.
            let header = Code::of(quote!(#path #self_ty), None, self.path);
            let types = header.mentions.iter().map(|name| format!("type {name}"));
            if path.segments.last().is_some_and(|last| last.ident != "Debug") {
                self.add(types.collect(), Some(owner), block).owner = None;
            }
            return;
        }
        for item in &block.items {
            let (name, visibility, is_method) = match item {
                ImplItem::Fn(one) => {
                    (&one.sig.ident, &one.vis, one.sig.receiver().is_some())
                }
                ImplItem::Const(one) => (&one.ident, &one.vis, false),
                _ => {
                    self.add(vec![owner.clone()], None, item);
                    continue;
                }
            };
            let mut names = vec![format!("{owner}::{name}"), format!("::{name}")];
            names.extend(is_method.then(|| format!(".{name}")));
            let code = quote!(#(#attrs)* impl #generics #self_ty { #item });
            self.add(names, Some(owner.clone()), code).public = is_public(visibility);
        }
    }

    fn import(
        &mut self,
        tree: &UseTree,
        whole: &syn::ItemUse,
        path: proc_macro2::TokenStream,
    ) {
        let syn::ItemUse { attrs, vis, .. } = whole;
        let code = quote!(#(#attrs)* use #path #tree);
        match tree {
            UseTree::Path(step) => {
                let name = &step.ident;
                match &*step.tree {
                    UseTree::Group(group) if group.items.iter().any(is_self) => {
                        self.named(name, vis, quote!(#(#attrs)* use #path #name));
                    }
                    _ => {}
                }
                self.import(&step.tree, whole, quote!(#path #name ::));
            }
            UseTree::Group(group) => {
                for item in group.items.iter().filter(|item| !is_self(item)) {
                    self.import(item, whole, path.clone());
                }
            }
            UseTree::Name(leaf) => self.named(&leaf.ident, vis, code),
            UseTree::Rename(leaf) => {
                self.named(&leaf.rename, vis, code);
                self.renames(&leaf.rename, &leaf.ident.to_string());
            }
            UseTree::Glob(_) => drop(self.add(Vec::new(), None, code)),
        }
    }
}

fn is_self(tree: &UseTree) -> bool {
    matches!(tree, UseTree::Name(leaf) if leaf.ident == "self")
}

fn is_public(visibility: &Visibility) -> bool {
    !matches!(visibility, Visibility::Inherited)
}

fn type_name(of: &Type) -> String {
    match of {
        Type::Path(of) => of.path.segments.last().map(|last| last.ident.to_string()),
        _ => None,
    }
    .unwrap_or_default()
}
