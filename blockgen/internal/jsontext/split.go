package jsontext

import (
	"bytes"
	"fmt"
)

// Splitter cuts a record's text into events: objects one after another, with or without white space or
// a comma between them, and the elements of top-level arrays. After Next, the caller either reads the
// object itself and calls Advance, or calls Take.
type Splitter struct {
	src      []byte
	pos      int
	state    state
	array    int // where the open top-level array starts
	rescans  int // bytes read in attempts that failed
	measured int // indent is that of the line which holds this index
	indent   int
}

type state uint8

const (
	atTop state = iota
	afterTop
	atFirstElement
	atElement
	afterElement // Next leaves this state only if the array is broken here
)

// Event is a piece of a record.
type Event struct {
	Data []byte
	// Problem is empty for a well-formed object, and otherwise the reason for a dead letter.
	Problem string
}

// Split starts on src.
func Split(src []byte) Splitter { return Splitter{src: src, measured: -1} }

// Next moves to the next event. If that starts as an object does, object is its index, and otherwise -1.
func (s *Splitter) Next() (object int, ok bool) {
	for {
		s.pos = Space(s.src, s.pos)
		c := At(s.src, s.pos)
		switch s.state {
		case atTop, afterTop:
			switch {
			case c == '{':
				s.state = atTop
				return s.pos, true
			case s.pos == len(s.src):
				return -1, false
			case c == '[':
				s.state, s.array = atFirstElement, s.pos
			case c == ',' && s.state == afterTop, c == 0x1E: // the latter starts a text in RFC 7464
				s.state = atTop
			case bytes.HasPrefix(s.src[s.pos:], []byte("\uFEFF")):
				s.pos += 2
			default:
				s.state = atTop
				return -1, true
			}
		case afterElement:
			switch c {
			case ',':
				s.state = atElement
			case ']':
				s.state = afterTop
			default:
				return -1, true
			}
		default:
			switch c {
			case '{':
				return s.pos, true
			case ']':
				s.state = afterTop
			default:
				return -1, true
			}
		}
		s.pos++
	}
}

// Advance says that the event is a well-formed value that ends at end.
func (s *Splitter) Advance(end int) {
	s.pos = end
	if s.state == atTop {
		s.state = afterTop
	} else {
		s.state = afterElement
	}
}

// Exhausted reports that broken events overlap so much that going on would take quadratic time.
func (s *Splitter) Exhausted() bool { return s.rescans > 4*len(s.src)+1<<20 }

// Take returns the event and moves past it. A broken event reaches to where the next one safely starts.
func (s *Splitter) Take() Event {
	start := s.pos
	if s.state == afterElement || start == len(s.src) {
		return s.takeUnclosedArray()
	}
	end, tooDeep := skip(s.src, start, 0)
	if end >= 0 {
		after := At(s.src, Space(s.src, end))
		switch {
		case s.src[start] == '{':
			s.Advance(end)
			return Event{Data: s.src[start:end]}
		case s.state != atTop && (after == ',' || after == ']'):
			s.Advance(end)
			return Event{s.src[start:end], "not a JSON object: " + Excerpt(s.src[start:end])}
		}
		end = ^end
	}
	fault := ^end
	s.rescans += fault - start
	from, wasTop := start, s.state == atTop
	if s.state == atFirstElement {
		from = s.array
	}
	end, inArray := s.resume(start, fault, tooDeep)
	if s.pos, s.state = end, atTop; inArray {
		from, s.state = start, afterElement
	}
	data := bytes.TrimRight(s.src[from:end], " \t\r\n")
	switch {
	case tooDeep:
		return Event{data, fmt.Sprintf("nested deeper than %d levels: %s", MaxDepth, Excerpt(data))}
	case wasTop && s.src[start] != '{':
		return Event{data, "not a JSON object: " + Excerpt(data)}
	case fault >= from+len(data):
		return Event{data, "invalid JSON, cut short: " + Excerpt(data)}
	}
	before, rest := data[:fault-from], data[fault-from:]
	return Event{data, fmt.Sprintf("invalid JSON, %s: at byte %d, %s", mistake(before, rest[0]), len(before), Excerpt(rest))}
}

// mistake names the usual ways in which producers write c where it cannot stand.
func mistake(before []byte, c byte) string {
	switch {
	case (c == '}' || c == ']') && bytes.HasSuffix(bytes.TrimRight(before, " \t\r\n"), []byte(",")):
		return "a comma before a closing bracket"
	case c == '\'':
		return "single quotes"
	case c == '\\':
		return "a bad escape"
	case c < ' ':
		return "an unescaped line break or control character"
	}
	return "an unexpected character"
}

// takeUnclosedArray ends an array that lacks a comma or its bracket after a whole element.
func (s *Splitter) takeUnclosedArray() Event {
	start := s.pos
	s.state = atTop
	lineStart := len(bytes.TrimRight(s.src[:start], " \t"))
	if start < len(s.src) && (At(s.src, lineStart-1) != '\n' || !opens(s.src[start]) || s.fragment(start, false) != 0) {
		s.state = afterElement
		s.pos, _ = s.resume(start, start, false)
		s.state = atTop
	}
	data := s.src[start:s.pos]
	if len(data) == 0 {
		data = s.src[s.array:start]
	}
	data = bytes.TrimRight(data, " \t\r\n")
	return Event{data, "invalid JSON, an array lacks a comma or its end: " + Excerpt(data)}
}

func opens(c byte) bool { return c == '{' || c == '[' }

// resume finds the end of the broken event at start. An object nested in it must never pass for an event,
// so the end is either where its brackets balance, or before a line that opens a bracket, is indented no
// further than the event, and does not read as a part of something larger.
func (s *Splitter) resume(start, fault int, tooDeep bool) (end int, inArray bool) {
	src := s.src
	element := s.state == atFirstElement || s.state == atElement
	outer := start
	if s.state != atTop {
		outer = s.array
	}
	indent := s.indentAt(outer)
	var (
		balancing = src[start] == '{' && s.state != afterElement || element && src[start] == '['
		depth     int
		lines     int
		inString  bool
		flat      bool // pretty-printed without indentation
	)
	for i := start; i < len(src); i++ {
		switch c := src[i]; {
		case c == '\n':
			next := Space(src, i)
			if next == len(src) {
				return next, false
			}
			lineIndent := next - (i + bytes.LastIndexByte(src[i:next], '\n') + 1)
			before := bytes.TrimRight(src[start:i], " \t\r")
			last := At(before, len(before)-1)
			continues := last == '[' || last == ',' || last == ':'
			if lines++; lines == 1 {
				flat = last == '{' && src[next] == '"' && lineIndent <= indent
			}
			balancing = balancing && !inString
			inString, i = false, next-1
			placed := lineIndent <= indent || lines == 1 && !continues && !element
			if !opens(src[next]) || !placed || flat && continues || tooDeep && next <= fault {
				continue
			}
			past := s.fragment(next, tooDeep)
			if past == 0 {
				return next, false
			}
			i, balancing = past-1, false
		case inString:
			if c == '\\' && At(src, i+1) != '\n' {
				i++
			}
			inString = c != '"'
		case c == '"':
			inString = true
		case opens(c):
			depth++
		case c == '}' || c == ']':
			if depth--; depth != 0 || !balancing {
				continue
			}
			balancing = false
			next := Space(src, i+1)
			switch after := At(src, next); {
			case element && c == src[start]+2 && (after == ',' || after == ']'):
				return i + 1, true
			case !element && lines == 0 && c == '}' && (after == '{' || after != '"' && after != ',' && bytes.IndexByte(src[i:next], '\n') >= 0):
				return i + 1, false
			}
		}
	}
	return len(src), false
}

// fragment returns 0 if the value at i may be an event, and otherwise an index past i to go on from.
func (s *Splitter) fragment(i int, mustBeWhole bool) int {
	end := Skip(s.src, i, 0)
	if end < 0 {
		if mustBeWhole {
			return ^end
		}
		return 0
	}
	if after := At(s.src, Space(s.src, end)); after == ',' || after == ']' || after == '}' {
		return end
	}
	return 0
}

// indentAt returns the indentation of the line that holds i. Calls never go back, so each byte is read once.
func (s *Splitter) indentAt(i int) int {
	from := max(s.measured, 0)
	if newline := bytes.LastIndexByte(s.src[from:i], '\n'); newline >= 0 || s.measured < 0 {
		line := from + newline + 1
		s.indent = Space(s.src, line) - line
	}
	s.measured = i
	return s.indent
}
