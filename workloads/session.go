package workloads

import (
	"slices"

	openai "github.com/sashabaranov/go-openai"

	"github.com/tmbench/tmbench/workloads/internal/text"
)

// A session grows a conversation along its shape.
type session struct {
	plan *Plan
	shape

	turn     int
	messages []Message
	tools    []openai.Tool
	segments []Segment
	shared   int   // messages, and segments, that are the prefix: 0 or 1
	lastID   int64 // of a segment
}

func (s *session) Turns() int { return s.turns }

func (s *session) Next(reply Reply) Turn {
	input := s.input(s.turn)
	switch {
	case s.turn == 0:
		if s.prefixTokens > 0 {
			s.open(s.plan.prefix(s.prefix, s.prefixTokens))
		}
		s.start(s.history + input)
	case s.turn == s.compactAt:
		own := Turn{Segments: s.segments[s.shared:]}.Tokens() + s.output(s.turn-1)
		s.messages, s.segments = slices.Clone(s.messages[:s.shared]), slices.Clone(s.segments[:s.shared])
		s.start(summaryTokens(own) + input)
	case s.settings.Name == Agent:
		calls := s.answer(reply)
		units, tokens := fit(input, s.plan.scale.ToolTurn, s.plan.scale.Code)
		s.callTools(calls, units)
		s.addSegment(tokens)
	default:
		s.answer(reply)
		units, tokens := fit(input, s.plan.scale.Turn, s.plan.scale.Prose)
		s.ask("", units)
		s.addSegment(tokens)
	}
	t := s.current()
	t.OutputTokens = s.output(s.turn)
	if s.turn > 0 {
		t.Pause = s.settings.ThinkTime.duration(s.key.Named("pause").With(s.turn))
	}
	s.lastID++
	t.ReplyID = s.lastID
	s.turn++
	return t
}

func (s *session) current() Turn {
	return Turn{Messages: slices.Clip(s.messages), Tools: s.tools, Segments: slices.Clip(s.segments), Shared: s.shared}
}

func (s *session) addSegment(tokens int) {
	s.lastID++
	s.segments = append(s.segments, Segment{s.lastID, tokens})
}

func (s *session) open(p prefix) {
	s.messages = []Message{{Role: openai.ChatMessageRoleSystem, Content: p.text}}
	s.segments = []Segment{{int64(s.prefix), p.tokens}}
	s.tools, s.shared = p.tools, 1
}

// start adds the first message after the prefix. With no prefix it bears the
// whole of the chat template.
func (s *session) start(asked int) {
	overhead := s.plan.scale.Tail
	if s.shared == 0 {
		overhead += s.plan.scale.Lead
	}
	units, tokens := fit(asked, overhead, s.plan.scale.Prose)
	s.firstQuestion(units)
	s.addSegment(tokens)
}

// firstQuestion salts the message when it is the prompt's first.
func (s *session) firstQuestion(units int) {
	opening := ""
	if s.shared == 0 {
		opening = text.Opening(s.plan.salt.Named("session").With(s.index).With(s.turn))
		var described string
		s.tools, described = s.plan.tools(opening)
		if described != "" {
			opening += described + "\n\n"
		}
	}
	s.ask(opening, units)
}

func (s *session) ask(opening string, units int) {
	question := text.Question(s.key.Named("question").With(s.turn), units)
	s.messages = append(s.messages, Message{Role: openai.ChatMessageRoleUser, Content: opening + question})
}

// answer adds the assistant's message, and returns the tool calls that the model
// really made. A reply with nothing to send back is replaced by a seeded one.
func (s *session) answer(reply Reply) []openai.ToolCall {
	calls := reply.ToolCalls
	if len(s.tools) == 0 || !wellFormed(calls) {
		calls = nil
	}
	lostCalls := len(calls) != len(reply.ToolCalls)
	switch {
	case s.settings.History == "fixed" || lostCalls || reply.Text == "" && len(calls) == 0:
		units, tokens := fit(s.output(s.turn-1), 0, s.plan.scale.Prose)
		reply.Text, calls = text.Prose(s.key.Named("reply").With(s.turn), units), nil
		s.addSegment(tokens)
	case reply.Reasoned:
		s.addSegment(reply.Tokens)
	default:
		s.segments = append(s.segments, Segment{s.lastID, reply.Tokens}) // the last turn's ReplyID
	}
	s.messages = append(s.messages, Message{Role: openai.ChatMessageRoleAssistant, Content: reply.Text})
	return calls
}
