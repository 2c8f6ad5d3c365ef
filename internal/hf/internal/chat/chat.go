// Package chat renders a model's chat template as transformers does.
//
// One space more or less changes the tokens, so it follows that library's Jinja settings
// and its way of printing JSON.
package chat

import (
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"strings"

	"github.com/ardanlabs/jinja"
)

// Templates are a model's chat templates, of which it may have none.
type Templates struct {
	byName map[string]*template
	// tokens are bos_token and the like, which templates may use.
	tokens map[string]jinja.Value
}

const (
	usual     = "default"
	withTools = "tool_use"
)

var tokenNames = []string{"bos_token", "eos_token", "unk_token", "sep_token", "pad_token", "cls_token", "mask_token"}

// Load reads the templates in a model's folder. chat_template.jinja wins over
// tokenizer_config.json.
func Load(dir string) (*Templates, error) {
	t := &Templates{byName: map[string]*template{}, tokens: map[string]jinja.Value{}}
	var (
		sources map[string]string
		from    string
	)
	for _, name := range []string{"special_tokens_map.json", "tokenizer_config.json", "chat_template.jinja"} {
		path := filepath.Join(dir, name)
		data, err := os.ReadFile(path)
		if errors.Is(err, fs.ErrNotExist) {
			continue
		} else if err != nil {
			return nil, err
		}
		found := map[string]string{usual: string(data)}
		if filepath.Ext(name) == ".json" {
			if found, err = t.readConfig(data); err != nil {
				return nil, fmt.Errorf("%s: %w", path, err)
			}
		}
		if len(found) > 0 {
			sources, from = found, path
		}
	}
	for _, name := range []string{usual, withTools} {
		if source, ok := sources[name]; ok {
			var err error
			if t.byName[name], err = compile(source); err != nil {
				return nil, fmt.Errorf("%s: the chat template: %w", from, err)
			}
		}
	}
	return t, nil
}

// readConfig notes the special tokens, and returns the templates by name.
func (t *Templates) readConfig(data []byte) (map[string]string, error) {
	var config map[string]json.RawMessage
	if err := json.Unmarshal(data, &config); err != nil {
		return nil, fmt.Errorf("not a JSON object: %w", err)
	}
	for _, name := range tokenNames {
		var token struct{ Content string } // written as its text, or as an object
		if json.Unmarshal(config[name], &token.Content) != nil {
			_ = json.Unmarshal(config[name], &token)
		}
		if token.Content != "" {
			t.tokens[name] = jinja.NewString(token.Content)
		}
	}
	var (
		named  []struct{ Name, Template string }
		source string
	)
	switch raw := config["chat_template"]; {
	case raw == nil, json.Unmarshal(raw, &named) == nil:
	case json.Unmarshal(raw, &source) == nil:
		return map[string]string{usual: source}, nil
	default:
		return nil, errors.New("chat_template is neither a string nor a list of named templates")
	}
	sources := map[string]string{}
	for _, n := range named {
		sources[n.Name] = n.Template
	}
	return sources, nil
}

// Render returns the prompt for a request's messages, tools and chat_template_kwargs.
func (t *Templates) Render(messages, tools, kwargs []byte) (string, error) {
	values := map[string]jinja.Value{"tools": jinja.None(), "documents": jinja.None()}
	maps.Copy(values, t.tokens)
	var err error
	if values["messages"], err = readMessages(messages); err != nil {
		return "", fmt.Errorf("messages: %w", err)
	}
	if len(tools) > 0 {
		list, err := readJSON(tools)
		if err != nil || !list.IsList() && !list.IsNone() {
			return "", errors.New("tools: not a JSON list")
		}
		if list.IsTruthy() {
			values["tools"] = list
		}
	}
	if err := addKwargs(values, kwargs); err != nil {
		return "", fmt.Errorf("chat_template_kwargs: %w", err)
	}
	values["add_generation_prompt"] = jinja.NewBool(true)
	chosen := t.byName[usual]
	if !values["tools"].IsNone() && t.byName[withTools] != nil {
		chosen = t.byName[withTools]
	}
	if chosen == nil {
		return "", errors.New("the model has no chat template, in tokenizer_config.json or chat_template.jinja; use the completions API")
	}
	prompt, err := chosen.render(values)
	if err != nil {
		return "", fmt.Errorf("the chat template refuses the request: %w", err)
	}
	return prompt, nil
}

// addKwargs sets the template's variables as vLLM does. They win over the special tokens and the
// tools, and a value of null or "auto" counts as left out.
func addKwargs(values map[string]jinja.Value, data []byte) error {
	if len(data) == 0 {
		return nil
	}
	kwargs, err := readJSON(data)
	switch {
	case err != nil || kwargs.IsNone():
		return err
	case !kwargs.IsDict():
		return errors.New("not a JSON object")
	}
	for _, name := range kwargs.AsDict().Keys {
		switch value := field(kwargs, name); {
		case value.IsNone(), value.IsString() && value.AsString() == "auto":
		case name == "messages", name == "conversation", name == "chat_template":
			return fmt.Errorf("%s would replace the messages or the template; leave it out", name)
		default:
			values[name] = value
		}
	}
	return nil
}

// readMessages turns OpenAI's messages into those that templates are written for:
// content is a string, and a call's arguments are an object.
func readMessages(data []byte) (jinja.Value, error) {
	messages, err := readJSON(data)
	if err != nil {
		return messages, err
	}
	if !messages.IsList() || !messages.IsTruthy() {
		return messages, errors.New("want a list of at least one message")
	}
	for i, message := range messages.AsList().Items {
		if !field(message, "role").IsString() {
			return messages, fmt.Errorf("message %d has no role", i+1)
		}
		text, ok := textOf(field(message, "content"))
		if !ok {
			return messages, fmt.Errorf("the content of message %d is not text", i+1)
		}
		message.AsDict().Set("content", jinja.NewString(text))
		readCalls(message)
	}
	return messages, nil
}

func readCalls(message jinja.Value) {
	calls := field(message, "tool_calls")
	if !calls.IsList() || !calls.IsTruthy() {
		// Llama's template takes the key alone for a call.
		remove(message.AsDict(), "tool_calls")
		return
	}
	for _, call := range calls.AsList().Items {
		function := field(call, "function")
		if arguments := field(function, "arguments"); arguments.IsString() {
			// Arguments that the output cap cut short stay a string.
			if object, err := readJSON([]byte(arguments.AsString())); err == nil && object.IsDict() {
				function.AsDict().Set("arguments", object)
			}
		}
	}
}

func textOf(content jinja.Value) (string, bool) {
	switch {
	case content.IsString():
		return content.AsString(), true
	case !content.IsList():
		return "", content.IsNone() || content.IsUndefined()
	}
	var parts []string
	for _, part := range content.AsList().Items {
		text := field(part, "text")
		if !text.IsString() {
			return "", false
		}
		parts = append(parts, text.AsString())
	}
	return strings.Join(parts, "\n"), true
}
