package conversation

// A ToolChoice is a request's tool_choice. Its zero value is auto.
type ToolChoice struct {
	None   bool   // the reply calls nothing
	Forced bool   // the reply is a call
	Name   string // of the one function that a forced call may be of; empty is any
}

// Allows reports whether the reply may call a tool that the request offers.
func (c ToolChoice) Allows(name string) bool { return !c.None && (c.Name == "" || c.Name == name) }

// ReadToolChoice reads the parsed JSON of tool_choice in chat or Responses. It does not know
// the choice of a tool that is no function, or allowed_tools.
func ReadToolChoice(value any) (choice ToolChoice, known bool) {
	switch value {
	case nil, "auto":
		return ToolChoice{}, true
	case "none":
		return ToolChoice{None: true}, true
	case "required":
		return ToolChoice{Forced: true}, true
	}
	outer, _ := value.(map[string]any)
	function, nested := outer["function"].(map[string]any)
	if !nested { // as in Responses
		function = outer
	}
	name, _ := function["name"].(string)
	return ToolChoice{Forced: true, Name: name}, outer["type"] == "function" && name != ""
}

// MessagesToolChoice translates the type and name of tool_choice in the Messages API.
func MessagesToolChoice(kind, name string) any {
	switch kind {
	case "":
		return nil
	case "any":
		return "required"
	case "tool":
		return map[string]any{"type": "function", "name": name}
	}
	return kind
}
