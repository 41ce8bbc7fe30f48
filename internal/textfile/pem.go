package textfile

import (
	"errors"
	"fmt"
	"io/fs"
	"strings"
)

// ReadPEM takes PEM text or a path, and gives nil for "".
// Its error names the argument, and does not quote the value, which may be a damaged key.
func ReadPEM(argument, value string) ([]byte, error) {
	if value == "" || strings.Contains(value, "-----BEGIN") {
		return PEM(value), nil
	}
	text, err := Read(value)
	if failure, ok := errors.AsType[*fs.PathError](err); ok {
		return nil, fmt.Errorf("%s is neither PEM text nor a file that can be read: %w; "+
			"check the path, and that this user may read it", argument, failure.Err)
	}
	return PEM(text + "\n"), err
}
