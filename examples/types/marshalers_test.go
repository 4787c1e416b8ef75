package types_test

// The types in this file have marshalers of their own, and fields that those alone can restore.

import (
	"crypto/ecdsa"
	"crypto/ed25519"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/rsa"
	"encoding/json"
	"testing"
	"time"

	"github.com/go-jose/go-jose/v4"
	"github.com/guregu/null/v6"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/intstr"

	"github.com/typedcache/typedcache"
	"github.com/typedcache/typedcache/codec"
)

// through stores value with Verify, and returns what a Get gives back.
func through[T any](t *testing.T, c codec.Codec, value T) (T, error) {
	t.Helper()
	cache, err := newCache[T](t, typedcache.Options{Codec: c, Verify: true})
	require.NoError(t, err)
	if err := cache.Set(t.Context(), "k", value); err != nil {
		return value, err
	}
	return cache.Get(t.Context(), "k")
}

func TestKubernetes_QuantityKeepsItsValue(t *testing.T) {
	for _, text := range []string{"0.5", "1.5Gi", "100m", "2", "0", "1e3", "-0.25", "123456789012345678901234567890"} {
		want := resource.MustParse(text)
		for name, c := range codecs {
			got, err := through(t, c, want)
			require.NoError(t, err, "%s in %s", text, name)
			assert.Zero(t, got.Cmp(want), "%s came back from %s as %v", text, name, &got)
		}
	}
	assertCached(t, []resource.Quantity{{}, *resource.NewMilliQuantity(1500, resource.DecimalSI)})
}

func newPod(created time.Time) *corev1.Pod {
	return &corev1.Pod{
		TypeMeta: metav1.TypeMeta{Kind: "Pod", APIVersion: "v1"},
		ObjectMeta: metav1.ObjectMeta{
			Name: "web", Labels: map[string]string{"app": "web"}, CreationTimestamp: metav1.NewTime(created),
			ManagedFields: []metav1.ManagedFieldsEntry{{Manager: "kubectl", FieldsV1: metav1.NewFieldsV1(`{"f:spec":{}}`)}},
		},
		Spec: corev1.PodSpec{
			TerminationGracePeriodSeconds: new(int64(30)),
			Volumes: []corev1.Volume{{Name: "tmp", VolumeSource: corev1.VolumeSource{
				EmptyDir: &corev1.EmptyDirVolumeSource{SizeLimit: new(resource.MustParse("0.5Gi"))},
			}}},
			Containers: []corev1.Container{{
				Name: "web", Image: "example.com/web:1",
				Resources:     corev1.ResourceRequirements{Limits: corev1.ResourceList{"cpu": resource.MustParse("0.5"), "memory": resource.MustParse("1.5Gi")}},
				LivenessProbe: &corev1.Probe{ProbeHandler: corev1.ProbeHandler{HTTPGet: &corev1.HTTPGetAction{Port: intstr.FromString("http")}}},
			}},
		},
		Status: corev1.PodStatus{
			Phase: corev1.PodRunning, StartTime: new(metav1.NewTime(created)),
			Conditions: []corev1.PodCondition{{Type: corev1.PodReady, LastTransitionTime: metav1.NewTime(created)}},
		},
	}
}

func TestKubernetes_Pod(t *testing.T) {
	assertCached(t, newPod(midnight))

	// The JSON of a metav1.Time has whole seconds, whereas Msgpack uses the time's MarshalBinary.
	exact := newPod(midnight.Add(time.Nanosecond))
	got, err := through(t, codec.Msgpack{}, exact)
	require.NoError(t, err)
	assert.True(t, equality.Semantic.DeepEqual(exact, got))
	_, err = through(t, codec.JSON{}, exact)
	assert.ErrorIs(t, err, typedcache.ErrLossy)
}

func TestNull_TellsEmptyFromNull(t *testing.T) {
	type row struct {
		Name  null.String
		Count null.Int
		Seen  null.Time
		Notes []*null.String
	}
	for _, want := range []row{{}, {null.StringFrom(""), null.IntFrom(0), null.TimeFrom(midnight.UTC()), []*null.String{nil, new(null.StringFrom("a"))}}} {
		for name, c := range codecs {
			got, err := through(t, c, want)
			require.NoError(t, err, name)
			assert.Equal(t, want, got, name)
		}
	}
	assertCached(t, null.StringFrom(""))
}

func TestJSONWebKeySet(t *testing.T) {
	rsaKey, err := rsa.GenerateKey(rand.Reader, 2048)
	require.NoError(t, err)
	ecdsaKey, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	require.NoError(t, err)
	edPublic, edPrivate, err := ed25519.GenerateKey(rand.Reader)
	require.NoError(t, err)

	var set jose.JSONWebKeySet
	for _, key := range []any{rsaKey, &rsaKey.PublicKey, ecdsaKey, &ecdsaKey.PublicKey, edPublic, edPrivate, []byte("shared")} {
		set.Keys = append(set.Keys, jose.JSONWebKey{Key: key, KeyID: "1", Use: "sig"})
	}
	assertCached(t, set)
}

// payment has an interface field, which only its own UnmarshalJSON can fill in.
type payment struct {
	Cents  int
	Method interface{ Last4() string }
}

type card struct{ Number string }

func (c card) Last4() string { return c.Number[len(c.Number)-4:] }

func (p *payment) UnmarshalJSON(data []byte) error {
	var read struct {
		Cents  int
		Method *card
	}
	err := json.Unmarshal(data, &read)
	*p = payment{Cents: read.Cents}
	if read.Method != nil {
		p.Method = *read.Method
	}
	return err
}

func TestInterfaceField_IsRestoredByUnmarshalJSON(t *testing.T) {
	want := []payment{{}, {Cents: 5}, {2400, card{"4242424242424242"}}}
	for name, c := range codecs {
		got, err := through(t, c, want)
		require.NoError(t, err, name)
		assert.Equal(t, want, got, name)

		_, err = through(t, c, payment{Method: &card{"4242"}})
		assert.ErrorIs(t, err, typedcache.ErrLossy, "the pointer would come back as a value")
	}
}
