//! A recursive-descent parser for PTX modules.

use super::lexer::{Lexer, Token, literal};
use super::{
    Error, Function, Header, Initial, Instruction, Literal, Module, Operand, StateSpace, Statement,
    Type, Variable,
};

/// Bounds the parser's recursion, far above what compilers emit.
const MAX_NESTING: u32 = 64;
/// No card holds a larger variable, and sums of such sizes cannot overflow.
const MAX_VARIABLE_BYTES: u64 = 1 << 40;

type Result<T> = std::result::Result<T, Error>;

/// Reads only `.version` and `.target`, which decide whether the rest is for us.
pub fn parse_header(text: &str) -> Result<Header> {
    Parser::new(text)?.header()
}

pub fn parse(text: &str) -> Result<Module<'_>> {
    Parser::new(text)?.module()
}

struct Parser<'s> {
    lexer: Lexer<'s>,
    token: Token<'s>,
    line: u32,
    depth: u32,
}

impl<'s> Parser<'s> {
    fn new(text: &'s str) -> Result<Self> {
        let mut lexer = Lexer::new(text);
        let (token, line) = lexer.next()?;
        Ok(Self {
            lexer,
            token,
            line,
            depth: 0,
        })
    }

    fn advance(&mut self) -> Result<()> {
        (self.token, self.line) = self.lexer.next()?;
        Ok(())
    }

    fn accept(&mut self, token: Token<'_>) -> Result<bool> {
        let found = self.token == token;
        if found {
            self.advance()?;
        }
        Ok(found)
    }

    fn eat(&mut self, punctuation: char) -> Result<bool> {
        self.accept(Token::Punctuation(punctuation))
    }

    fn expect(&mut self, punctuation: char) -> Result<()> {
        if self.eat(punctuation)? {
            return Ok(());
        }
        Err(self.expected(&format!("`{punctuation}`")))
    }

    fn expected(&self, what: &str) -> Error {
        let found = match self.token {
            Token::Word(text) | Token::Number(text) => format!("`{text}`"),
            Token::Directive(name) => format!("`.{name}`"),
            Token::Punctuation(character) => format!("`{}`", character.escape_default()),
            Token::String => "a string".into(),
            Token::End => "the end of the text".into(),
        };
        Error::new(self.line, format!("expected {what}, found {found}"))
    }

    /// Consumes the current token if `convert` makes something of it.
    fn take<T>(&mut self, what: &str, convert: impl FnOnce(Token<'s>) -> Option<T>) -> Result<T> {
        let value = convert(self.token).ok_or_else(|| self.expected(what))?;
        self.advance()?;
        Ok(value)
    }

    fn word(&mut self) -> Result<&'s str> {
        self.take("a name", |token| match token {
            Token::Word(word) => Some(word),
            _ => None,
        })
    }

    fn ty(&mut self) -> Result<Type> {
        self.take("a scalar type", |token| match token {
            Token::Directive(name) => Type::from_name(name),
            _ => None,
        })
    }

    fn integer<T: TryFrom<u64>>(&mut self) -> Result<T> {
        self.take("an integer in range", |token| match token {
            Token::Number(text) => match literal(text)? {
                Literal::Integer(value) => value.try_into().ok(),
                _ => None,
            },
            _ => None,
        })
    }

    fn literal(&mut self) -> Result<Literal> {
        let negative = self.eat('-')?;
        let value = self.take("a number", |token| match token {
            Token::Number(text) => literal(text),
            _ => None,
        })?;
        Ok(match value {
            _ if !negative => value,
            Literal::Integer(value) => Literal::Integer(value.wrapping_neg()),
            Literal::F32(bits) => Literal::F32(bits ^ 1 << 31),
            Literal::F64(bits) => Literal::F64(bits ^ 1 << 63),
        })
    }

    /// `+ 4`, `+ -4`, `- 4` or nothing.
    fn offset(&mut self) -> Result<i64> {
        if !self.eat('+')? && self.token != Token::Punctuation('-') {
            return Ok(0);
        }
        let sign = if self.eat('-')? { -1 } else { 1 };
        Ok((self.integer::<u64>()? as i64).wrapping_mul(sign))
    }

    /// Comma-separated items, and the `closing` mark after them.
    fn list<T>(
        &mut self,
        closing: char,
        mut item: impl FnMut(&mut Self) -> Result<T>,
    ) -> Result<Vec<T>> {
        let mut items = Vec::new();
        while !self.eat(closing)? {
            if !items.is_empty() && !self.eat(',')? {
                return Err(self.expected(&format!("`,` or `{closing}`")));
            }
            items.push(item(self)?);
        }
        Ok(items)
    }

    fn nested<T>(&mut self, inner: impl FnOnce(&mut Self) -> Result<T>) -> Result<T> {
        if self.depth == MAX_NESTING {
            let message = format!("brackets nest more than {MAX_NESTING} deep");
            return Err(Error::new(self.line, message));
        }
        self.depth += 1;
        let result = inner(self);
        self.depth -= 1;
        result
    }

    fn skip_line(&mut self) -> Result<()> {
        let line = self.line;
        while self.line == line && self.token != Token::End {
            self.advance()?;
        }
        Ok(())
    }

    fn skip_past(&mut self, closing: char) -> Result<()> {
        while self.token != Token::Punctuation(closing) && self.token != Token::End {
            self.advance()?;
        }
        self.expect(closing)
    }

    fn header(&mut self) -> Result<Header> {
        if !self.accept(Token::Directive("version"))? {
            return Err(self.expected("`.version`"));
        }
        let version = self.take("a version", |token| match token {
            Token::Number(text) => {
                let (major, minor) = text.split_once('.')?;
                Some((major.parse().ok()?, minor.parse().ok()?))
            }
            _ => None,
        })?;
        if !self.accept(Token::Directive("target"))? {
            return Err(self.expected("`.target`"));
        }
        let (target, exact_target) = self.take("`sm_NN`", |token| match token {
            Token::Word(word) => {
                let number = word.strip_prefix("sm_")?.trim_end_matches(['a', 'f']);
                Some((number.parse().ok()?, word.ends_with('a')))
            }
            _ => None,
        })?;
        while self.eat(',')? {
            self.word()?;
        }
        Ok(Header {
            version,
            target,
            exact_target,
        })
    }

    fn module(&mut self) -> Result<Module<'s>> {
        let header = self.header()?;
        if !(self.accept(Token::Directive("address_size"))? && self.accept(Token::Number("64"))?) {
            return Err(self.expected("`.address_size 64`"));
        }
        let (mut variables, mut functions) = (Vec::new(), Vec::new());
        loop {
            match self.token {
                Token::End => {
                    return Ok(Module {
                        header,
                        variables,
                        functions,
                    });
                }
                Token::Directive("visible" | "weak" | "extern" | "common") => self.advance()?,
                Token::Directive("file") => self.skip_line()?,
                Token::Directive("section") => self.skip_past('}')?,
                Token::Directive("pragma") => self.skip_past(';')?,
                Token::Directive("entry" | "func") => functions.extend(self.function()?),
                Token::Directive("global" | "const" | "shared") => {
                    variables.extend(self.variables()?);
                }
                _ => return Err(self.expected("a function or a variable")),
            }
        }
    }

    /// A declaration up to its first name, which is left empty.
    fn variable_kind(&mut self) -> Result<Variable<'s>> {
        let line = self.line;
        let space = self.take("a variable in memory", |token| match token {
            Token::Directive("global") => Some(StateSpace::Global),
            Token::Directive("const") => Some(StateSpace::Const),
            Token::Directive("shared") => Some(StateSpace::Shared),
            Token::Directive("local") => Some(StateSpace::Local),
            Token::Directive("param") => Some(StateSpace::Param),
            _ => None,
        })?;
        let mut align = 1;
        if self.accept(Token::Directive("align"))? {
            align = self.integer::<u16>()?.into();
        }
        let element = self.ty()?;
        // What follows `.ptr` describes the memory pointed to, not the parameter.
        if self.accept(Token::Directive("ptr"))? {
            while matches!(self.token, Token::Directive(_) | Token::Number(_)) {
                self.advance()?;
            }
        }
        Ok(Variable {
            line,
            name: "",
            space,
            element,
            align: element.bytes().max(align),
            size: None,
            initializer: Vec::new(),
        })
    }

    fn declarator(&mut self, kind: &Variable<'s>) -> Result<Variable<'s>> {
        let name = self.word()?;
        let mut size = Some(kind.element.bytes() as u64);
        while self.eat('[')? {
            if self.eat(']')? {
                size = None;
                continue;
            }
            let extent = self.integer()?;
            size = size.map(|size| size.saturating_mul(extent));
            self.expect(']')?;
        }
        let mut initializer = Vec::new();
        if self.eat('=')? {
            self.initializer(&mut initializer)?;
            let needed = (initializer.len() * kind.element.bytes()) as u64;
            if *size.get_or_insert(needed) < needed {
                return Err(Error::new(
                    kind.line,
                    format!("too many values for `{name}`"),
                ));
            }
        }
        if size > Some(MAX_VARIABLE_BYTES) {
            return Err(Error::new(kind.line, format!("`{name}` is too large")));
        }
        let size = size.map(|size| size as usize);
        Ok(Variable {
            name,
            size,
            initializer,
            ..*kind
        })
    }

    fn variables(&mut self) -> Result<Vec<Variable<'s>>> {
        let kind = self.variable_kind()?;
        self.list(';', |parser| parser.declarator(&kind))
    }

    fn initializer(&mut self, values: &mut Vec<Initial<'s>>) -> Result<()> {
        if self.eat('{')? {
            self.nested(|parser| parser.list('}', |parser| parser.initializer(values)))?;
        } else if matches!(self.token, Token::Word(_)) {
            values.push(self.initial_address(u64::MAX)?);
        } else {
            let literal = self.literal()?;
            if self.eat('(')? {
                values.push(self.initial_address(literal.bits(Type::B64))?);
                self.expect(')')?;
            } else {
                values.push(Initial::Literal(literal));
            }
        }
        Ok(())
    }

    fn initial_address(&mut self, mask: u64) -> Result<Initial<'s>> {
        let mut name = self.word()?;
        if name == "generic" && self.eat('(')? {
            name = self.word()?;
            self.expect(')')?;
        }
        let offset = self.offset()?;
        Ok(Initial::Address { name, offset, mask })
    }

    fn parameters(&mut self) -> Result<Vec<Variable<'s>>> {
        if !self.eat('(')? {
            return Ok(Vec::new());
        }
        self.list(')', |parser| {
            let kind = parser.variable_kind()?;
            parser.declarator(&kind)
        })
    }

    fn dimensions(&mut self) -> Result<[u32; 3]> {
        let mut dimensions = [1; 3];
        for dimension in &mut dimensions {
            *dimension = self.integer()?;
            if !self.eat(',')? {
                break;
            }
        }
        Ok(dimensions)
    }

    /// `None` for a prototype.
    fn function(&mut self) -> Result<Option<Function<'s>>> {
        let (line, is_kernel) = (self.line, self.token == Token::Directive("entry"));
        self.advance()?;
        let mut function = Function {
            line,
            is_kernel,
            results: self.parameters()?,
            name: self.word()?,
            parameters: self.parameters()?,
            max_block: None,
            required_block: None,
            min_blocks: None,
            max_registers: None,
            body: Vec::new(),
        };
        while let Token::Directive(directive) = self.token {
            self.advance()?;
            match directive {
                "maxntid" => function.max_block = Some(self.dimensions()?),
                "reqntid" => function.required_block = Some(self.dimensions()?),
                "minnctapersm" => function.min_blocks = Some(self.integer()?),
                "maxnreg" => function.max_registers = Some(self.integer()?),
                "maxnctapersm" => _ = self.integer::<u32>()?,
                "pragma" => self.skip_past(';')?,
                "noreturn" => {}
                _ => return Err(Error::new(line, format!("`.{directive}` is not supported"))),
            }
        }
        if self.eat(';')? {
            return Ok(None);
        }
        function.body = self.scope()?;
        Ok(Some(function))
    }

    fn scope(&mut self) -> Result<Vec<Statement<'s>>> {
        self.expect('{')?;
        let mut statements = Vec::new();
        while !self.eat('}')? {
            match self.token {
                Token::Punctuation('{') => {
                    statements.push(Statement::Scope(self.nested(Self::scope)?));
                }
                Token::Punctuation(';') => self.advance()?,
                Token::Directive("loc") => self.skip_line()?,
                Token::Directive("pragma") => self.skip_past(';')?,
                Token::Directive("reg") => statements.extend(self.registers()?),
                Token::Directive(_) => {
                    statements.extend(self.variables()?.into_iter().map(Statement::Variable));
                }
                _ => statements.push(self.label_or_instruction()?),
            }
        }
        Ok(statements)
    }

    fn registers(&mut self) -> Result<Vec<Statement<'s>>> {
        self.advance()?;
        let ty = self.ty()?;
        self.list(';', |parser| {
            let name = parser.word()?;
            let mut count = None;
            if parser.eat('<')? {
                count = Some(parser.integer()?);
                parser.expect('>')?;
            }
            Ok(Statement::Registers { name, count, ty })
        })
    }

    fn label_or_instruction(&mut self) -> Result<Statement<'s>> {
        let line = self.line;
        let guard = match self.eat('@')? {
            true => Some(self.operand()?),
            false => None,
        };
        let word = self.word()?;
        if guard.is_some() || !self.eat(':')? {
            let operands = self.list(';', Self::operand)?;
            return Ok(Statement::Instruction(Instruction {
                line,
                guard,
                opcode: word,
                operands,
            }));
        }
        if self.accept(Token::Directive("branchtargets"))? {
            return Ok(Statement::BranchTargets(word, self.list(';', Self::word)?));
        }
        if self.accept(Token::Directive("callprototype"))? {
            self.skip_past(';')?;
        }
        Ok(Statement::Label(word))
    }

    fn operand(&mut self) -> Result<Operand<'s>> {
        for (opening, closing) in [('{', '}'), ('(', ')')] {
            if self.eat(opening)? {
                let items = self.nested(|parser| parser.list(closing, Self::operand))?;
                return Ok(Operand::List(items));
            }
        }
        if self.eat('[')? {
            let mut address = Operand::Address(Box::new(self.nested(Self::operand)?));
            if self.eat(',')? {
                address = Operand::List(vec![address, self.nested(Self::operand)?]);
            }
            self.expect(']')?;
            return Ok(address);
        }
        if self.eat('!')? {
            return Ok(Operand::Not(self.word()?));
        }
        if !matches!(self.token, Token::Word(_)) {
            return Ok(Operand::Literal(self.literal()?));
        }
        let name = self.word()?;
        if self.eat('|')? {
            return Ok(Operand::Pair(name, self.word()?));
        }
        Ok(Operand::Name(name, self.offset()?))
    }
}
