package cloud

import (
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strings"

	"terraform.local/rolling/terraform-provider-rolling/internal/report"
	"terraform.local/rolling/terraform-provider-rolling/internal/rolling"
)

// RequestError is a request that was refused, that got no reply, or whose work in the cloud failed.
// Its fields decide whether the request is repeated, and whether a release is blamed for it (P11).
type RequestError struct {
	// Message must hold no secret: see [Withhold].
	Request, Message string
	Status           int
	// Code is the cloud's own name for the error, if it has one.
	Code string
	// Unanswered is set if the cloud itself gave no verdict. The request may have taken effect, and the trouble may pass.
	Unanswered bool
	// Passing is set for other trouble that ends by itself, such as a busy object.
	Passing bool
	// Cause is [ErrQuota], [ErrNoHost], [rolling.ErrPlatform] or the like. An error with any cause is the platform's.
	Cause error
}

func (e *RequestError) Error() string { return e.Request + ": " + e.Message }

// Is keeps the cloud's own trouble from being blamed on a release.
func (e *RequestError) Is(target error) bool {
	if target == rolling.ErrPlatform {
		return e.Unanswered || e.Passing || e.Cause != nil
	}
	return errors.Is(e.Cause, target)
}

// Says reports whether the message has one of the phrases, which are in lower case.
func (e *RequestError) Says(phrases ...string) bool {
	return slices.ContainsFunc(phrases, func(phrase string) bool { return strings.Contains(strings.ToLower(e.Message), phrase) })
}

// IsPassing reports a request that may succeed later.
func IsPassing(err error) bool {
	failure, ok := errors.AsType[*RequestError](err)
	return ok && (failure.Unanswered || failure.Passing)
}

// IsRefusal reports that the cloud would not do what was asked, and that asking again is of no use.
func IsRefusal(err error) bool {
	_, ok := errors.AsType[*RequestError](err)
	return ok && !IsPassing(err)
}

// IsNotFound trusts only a 404 from the cloud itself, and none from a proxy (P9).
func IsNotFound(err error) bool {
	failure, ok := errors.AsType[*RequestError](err)
	return ok && failure.Status == http.StatusNotFound && !failure.Unanswered
}

// HasCode reports a [RequestError] with one of the codes.
func HasCode(err error, codes ...string) bool {
	failure, ok := errors.AsType[*RequestError](err)
	return ok && slices.Contains(codes, failure.Code)
}

// IgnoreCodes is for a write whose work may have been done already. It turns a refusal with one of the codes into nil.
func IgnoreCodes(err error, codes ...string) error {
	if HasCode(err, codes...) {
		return nil
	}
	return err
}

// IgnoreGone turns [ErrServerGone] into nil.
func IgnoreGone(err error) error {
	if errors.Is(err, ErrServerGone) {
		return nil
	}
	return err
}

// BlamePlatform is for the error of work that no release can break (P11). It gives nil for nil.
func BlamePlatform(err error) error { return rolling.Classify(err, rolling.ErrPlatform) }

// StuckIfRefused is for the error of a deletion. One server that cannot go must
// not halt the work on the others (P8), so a refusal loses its other causes.
func StuckIfRefused(err error) error {
	if IsRefusal(err) {
		return rolling.Classify(errors.New(err.Error()), rolling.ErrStuck)
	}
	return err
}

// NoSuch is the error for an argument that names nothing. Known holds the names that would do.
func NoSuch(argument report.Attribute, kind, name string, known []string) error {
	const mostShown = 20
	known = slices.Compact(slices.Sorted(slices.Values(known)))
	if len(known) == 0 {
		return argument.Errorf("There is no %s named %q, nor any other. Create it, or check the project.", kind, name)
	}
	if len(known) > mostShown {
		known = append(known[:mostShown], fmt.Sprintf("and %d more", len(known)-mostShown))
	}
	return argument.Errorf("There is no %s named %q. Choose from: %s.", kind, name, strings.Join(known, ", "))
}

// Problems collects all that is wrong with a configuration, so that one plan shows all of it.
type Problems []error

// Add ignores nil.
func (p *Problems) Add(err error) { *p = append(*p, err) }

// If adds an error about the argument if wrong is set.
func (p *Problems) If(wrong bool, argument report.Attribute, format string, args ...any) {
	if wrong {
		p.Add(argument.Errorf(format, args...))
	}
}

// IfMissing takes the result of a look-up. It adds the look-up's error, or else an error about the argument if missing is set.
func (p *Problems) IfMissing(missing bool, err error, argument report.Attribute, format string, args ...any) {
	p.Add(err)
	p.If(missing && err == nil, argument, format, args...)
}

// Err is nil if there is no problem.
func (p *Problems) Err() error { return errors.Join(*p...) }
