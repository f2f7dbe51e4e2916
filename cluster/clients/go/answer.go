package barelog

import "encoding/json"

// decode reads the JSON object of a success. The required fields tell barelog's answer from any
// other object, which encoding/json would take for one full of zeros.
func decode[T any](req request, body []byte, required ...string) (T, error) {
	var value, zero T
	var fields map[string]json.RawMessage
	if json.Unmarshal(body, &fields) != nil || fields == nil {
		return zero, unreadable(req, "it is no JSON object")
	}
	for _, name := range required {
		if field, ok := fields[name]; !ok || string(field) == "null" {
			return zero, unreadable(req, "it has no "+name)
		}
	}
	if err := json.Unmarshal(body, &value); err != nil {
		return zero, unreadable(req, err.Error())
	}
	return value, nil
}

// decodeOffset reads the answer to an append, or a position, in one pass.
func decodeOffset(req request, body []byte) (uint64, error) {
	var answer struct {
		Offset *uint64 `json:"offset"`
	}
	if json.Unmarshal(body, &answer) != nil || answer.Offset == nil {
		return 0, unreadable(req, "it has no offset")
	}
	return *answer.Offset, nil
}

// unreadable is the error of a success that makes no sense. A write has most likely happened.
func unreadable(req request, why string) error {
	return errorf(ErrProtocol, "the answer is not barelog's: %s; check the roster", why).unknownIf(req.isWrite())
}
