package examples_test

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"testing"

	"terraform.local/rolling/terraform-provider-rolling/internal/sandbox"
	"terraform.local/rolling/terraform-provider-rolling/test/support/ctl"
)

// The example's waits are those of a real fleet. An override file shortens them.
const shortWaits = `
resource "rolling_group" "web" {
  openstack {
    image_name  = var.image
    flavor_name = "small"
    network { name = "private" }
    load_balancer {
      pool_id       = var.pool_id
      protocol_port = 8080
      drain_time    = "0s"
    }
  }
  health {
    http { port = 8080 }
    interval         = "50ms"
    min_healthy_time = "0s"
  }
}`

func TestAutoscaling(t *testing.T) {
	t.Parallel()
	cloud := startSandbox(t)
	runs := func(image string) (count int) {
		for _, s := range cloud.Servers() {
			if s.Image == image && s.Serving {
				count++
			}
		}
		return count
	}
	// There are 250 requests a second, and each member of the second release fails 4 of them.
	prometheus := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		value := 250
		if strings.Contains(r.FormValue("query"), "code=") {
			value = 4 * runs("app-v2")
		}
		fmt.Fprintf(w, `{"status":"success","data":{"resultType":"scalar","result":[1,"%d"]}}`, value)
	}))
	t.Cleanup(prometheus.Close)
	tf := open(t, "examples/autoscaling", cloud.Env()...)
	tf.WriteFile("override.tf", shortWaits)
	tf.Setenv("TF_VAR_pool_id="+sandbox.WebPoolID, "TF_VAR_prometheus="+prometheus.URL, "ROLLING_STORE_URL=file://"+t.TempDir())
	tf.MustApply()
	ctl.Controller(t, tf.Environ(), "--interval", "200ms").Await(t, 1, `"msg":"scaled"`)

	cloud.ResetExtremes()
	tf.MustFail(tf.Apply("-var", "image=app-v2"), "alarm[0]", "3 of 3 members ready")
	others := slices.ContainsFunc(cloud.Servers(), func(s sandbox.Server) bool { return s.Image != "app-v1" })
	if fewest, _ := cloud.Extremes(); fewest < 3 || runs("app-v1") != 3 || others {
		t.Errorf("as few as %d served, and the rollback left %+v; want 3 of the first release", fewest, cloud.Servers())
	}
}
