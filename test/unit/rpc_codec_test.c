/* JSON to structs and back: the parser, the decoder, the encoder and the writer. */
#include <errno.h>

#include "rpc/decode.h"
#include "rpc/encode.h"
#include "rpc/write.h"
#include "unit.h"
#include "util/common.h"

struct inner {
	uint8_t level;
};

struct sample {
	const char *name;
	uint64_t big;
	uint16_t depth;
	int32_t node;
	bool fast, secure;
	uint32_t colour, tastes, tuning, only_tcp;
	const char *key;
	struct weft_rpc_strings others;
	struct weft_uuid uuid;
	uint8_t eui[4];
	struct inner inner;
};

static const struct weft_rpc_field inner_fields[] = {
	{ WEFT_RPC_FIELD(struct inner, level, WEFT_RPC_UINT), .min = 1, .max = 9, .required = true },
};
static const struct weft_rpc_shape inner_shape = { WEFT_RPC_SHAPE(struct inner, inner_fields) };
static const struct weft_rpc_choice choices[] = { { "red", 1 }, { "green", 4 }, { NULL, 0 } };

static const struct weft_rpc_field fields[] = {
	{ WEFT_RPC_FIELD(struct sample, name, WEFT_RPC_STRING), .max = 8,
	  .aliases = (const char *const[]){ "old", NULL } },
	{ WEFT_RPC_FIELD(struct sample, big, WEFT_RPC_UINT), .max = UINT64_MAX },
	{ WEFT_RPC_FIELD(struct sample, depth, WEFT_RPC_UINT), .max = UINT16_MAX, .default_number = 128,
	  .has_default = true, .zero_is_default = true },
	{ WEFT_RPC_FIELD(struct sample, node, WEFT_RPC_INT) },
	{ WEFT_RPC_FIELD(struct sample, fast, WEFT_RPC_BOOL) },
	{ WEFT_RPC_FIELD(struct sample, secure, WEFT_RPC_BOOL), .unsupported = "TLS" },
	{ WEFT_RPC_FIELD(struct sample, key, WEFT_RPC_STRING), .max = 64, .unsupported = "TLS" },
	{ WEFT_RPC_FIELD(struct sample, colour, WEFT_RPC_ENUM), .choices = choices },
	{ WEFT_RPC_FIELD(struct sample, tastes, WEFT_RPC_FLAGS), .choices = choices },
	{ WEFT_RPC_FIELD(struct sample, tuning, WEFT_RPC_UINT), .max = 99, .ignored = true, .unsaved = true },
	{ WEFT_RPC_FIELD(struct sample, only_tcp, WEFT_RPC_UINT), .max = 99, .scope = "TCP" },
	{ WEFT_RPC_FIELD(struct sample, others, WEFT_RPC_STRINGS) },
	{ WEFT_RPC_FIELD(struct sample, uuid, WEFT_RPC_UUID) },
	{ WEFT_RPC_FIELD(struct sample, eui, WEFT_RPC_HEX) },
	{ WEFT_RPC_FIELD(struct sample, inner, WEFT_RPC_OBJECT), .shape = &inner_shape },
};
static const struct weft_rpc_shape shape = { WEFT_RPC_SHAPE(struct sample, fields) };

static cJSON *json;
static struct sample sample;
static struct weft_rpc_remarks remarks;
static struct weft_error error;
static struct weft_buffer out;

static void tear_down(void)
{
	cJSON_Delete(json);
	json = NULL;
	weft_buffer_clear(&out);
}

/* Tests write ' for ". */
static void parse(const char *text)
{
	char real[512];

	snprintf(real, sizeof(real), "%s", text);
	for (char *quote = real; (quote = strchr(quote, '\''));)
		*quote = '"';
	tear_down();
	json = weft_json_parse(real, strlen(real));
	UNIT_REQUIRE(json);
}

static int decode(const char *text)
{
	parse(text);
	remarks = (struct weft_rpc_remarks){ 0 };
	return weft_rpc_decode(&shape, json, &sample, &remarks, &error);
}

static const char *written(void)
{
	weft_buffer_append(&out, "", 1);
	for (char *quote = out.data; (quote = strchr(quote, '"'));)
		*quote = '\'';
	return out.data;
}

static const char *round_trip(const char *text, const char *scope)
{
	UNIT_REQUIRE(decode(text) == 0);
	weft_rpc_encode(&out, NULL, &shape, &sample, scope);
	return written();
}

static void every_type_survives_a_round_trip(void)
{
	static const char text[] =
		"{'name':'1 "
		"{\\'','big':18446744073709551615,'depth':7,'node':-2147483648,'fast':true,'colour':'green',"
		"'tastes':['red','green'],'only_tcp':3,'others':['a','b'],"
		"'uuid':'2b6f0cc9-04d1-4f5e-9a3c-7e1d85b0a642','eui':'00FF10AB','inner':{'level':9}}";

	CU_ASSERT_STRING_EQUAL(round_trip(text, "TCP"), text);
	CU_ASSERT(sample.big == UINT64_MAX && sample.node == INT32_MIN && sample.tastes == 5);
	CU_ASSERT(sample.eui[1] == 0xff && sample.inner.level == 9 && sample.others.count == 2);
}

static void other_spellings_are_saved_in_the_current_one(void)
{
	CU_ASSERT_STRING_EQUAL(
		round_trip("{'old':'x','big':1.5e3,'depth':0,'node':null,'colour':'RED','tastes':'green,red',"
			   "'tuning':1,'only_tcp':3,'others':'a','eui':'00ff-10ab'}",
			   "RDMA"),
		"{'name':'x','big':1500,'depth':128,'colour':'red','tastes':['red','green'],'others':['a'],'"
		"eui':'00FF10AB'}");
}

static void whole_numbers_are_exact(void)
{
	static const struct {
		const char *text;
		uint64_t value;
	} good[] = {
		{ "0", 0 },
		{ "-0.0", 0 },
		{ "0e999999999999999999999", 0 },
		{ "256.0", 256 },
		{ "1200e-2", 12 },
		{ "9007199254740993", 9007199254740993 },
		{ "1.8446744073709551615E+19", UINT64_MAX },
	};
	static const char *const bad[] = { "0.5",
					   "1.01e1",
					   "1e-1",
					   "18446744073709551616",
					   "2e19",
					   "1e999",
					   "1e-999999999999999999999",
					   "9007199254740992.5" };
	uint64_t value;
	bool negative;

	for (size_t i = 0; i < WEFT_COUNT_OF(good); i++)
		CU_ASSERT(weft_json_whole_number(good[i].text, &value, &negative) && value == good[i].value &&
			  !negative);
	for (size_t i = 0; i < WEFT_COUNT_OF(bad); i++)
		CU_ASSERT_FALSE(weft_json_whole_number(bad[i], &value, &negative));
}

static void refusals_name_the_field_and_the_value(void)
{
	static const char *const cases[][2] = {
		{ "[]", "not an array" },
		{ "{'Name':'x'}", "no field \"Name\": did you mean name?" },
		{ "{'OLD':null}", "did you mean name?" },
		{ "{'':1}", "no field \"\": the fields are name, big," },
		{ "{'zebra':1}", "no field \"zebra\": the fields are name, big," },
		{ "{'inner':{},'levle':1}", "did you mean level, which belongs inside inner?" },
		{ "{'inner.level':1}", "did you mean level, which belongs inside inner?" },
		{ "{'inner':{'fast':true}}",
		  "\"inner.fast\": did you mean fast, which belongs outside inner?" },
		{ "{'name':'x','name':null}", "name is given twice" },
		{ "{'name':null,'name':'x'}", "name is given twice" },
		{ "{'name':'x','old':'y'}", "name is given twice" },
		{ "{'name':5}", "name must be a string, not 5" },
		{ "{'name':'123456789'}", "name is 9 bytes long, and the most is 8" },
		{ "{'depth':65536}", "depth must be a whole number from 0 to 65535, not 65536" },
		{ "{'big':-1}", "not -1" },
		{ "{'big':'1'}", "not \"1\"" },
		{ "{'node':2147483648}", "node must be" },
		{ "{'node':-2147483649}", "node must be" },
		{ "{'fast':1}", "fast must be true or false, not 1" },
		{ "{'colour':'re'}", "colour cannot be \"re\": choose from red, green" },
		{ "{'tastes':'red,'}", "tastes cannot be \"\"" },
		{ "{'others':['a',null]}", "others must hold strings, not null" },
		{ "{'uuid':'2b6f'}", "uuid must be a UUID" },
		{ "{'eui':'00ff10a'}", "8 hexadecimal digits" },
		{ "{'eui':'00ff10ab0'}", "8 hexadecimal digits" },
		{ "{'inner':{}}", "inner.level is required" },
		{ "{'inner':{'level':0}}", "inner.level must be a whole number from 1 to 9" },
		{ "{'inner':true}", "inner must be an object, not true" },
	};

	for (size_t i = 0; i < WEFT_COUNT_OF(cases); i++) {
		CU_ASSERT_EQUAL(decode(cases[i][0]), -EINVAL);
		CU_ASSERT_PTR_NOT_NULL(strstr(error.text, cases[i][1]));
	}
}

static void a_missing_feature_is_refused_unless_it_is_off(void)
{
	CU_ASSERT_EQUAL(decode("{'secure':false,'key':''}"), 0);
	CU_ASSERT_EQUAL(decode("{'secure':true}"), -ENOTSUP);
	CU_ASSERT_STRING_EQUAL(remarks.refused->name, "secure");
	CU_ASSERT_EQUAL(decode("{'key':'hunter2'}"), -ENOTSUP);
	CU_ASSERT_PTR_NULL(strstr(error.text, "hunter2"));
}

static void what_has_no_effect_is_listed(void)
{
	CU_ASSERT_EQUAL(decode("{'tuning':0,'big':1}"), 0);
	CU_ASSERT_STRING_EQUAL(remarks.ignored, "");
	CU_ASSERT_EQUAL(decode("{'tuning':5}"), 0);
	CU_ASSERT_STRING_EQUAL(remarks.ignored, "tuning");
}

static void objects_know_their_line(void)
{
	parse("['{\\n7',\n-1e2,\n\n{\n'a':\n{}}]");
	CU_ASSERT_STRING_EQUAL(weft_json_number(cJSON_GetArrayItem(json, 1)), "-1e2");
	CU_ASSERT_EQUAL(weft_json_object_line(cJSON_GetArrayItem(json, 2)), 4);
	CU_ASSERT_EQUAL(weft_json_object_line(cJSON_GetArrayItem(json, 2)->child), 6);
}

static void output_is_ascii(void)
{
	weft_json_begin_array(&out, NULL);
	weft_json_put_string(&out, NULL, "a\\\n\x7f[");
	weft_json_put_string(&out, NULL, "\xc3\xa9\xf0\x9f\x98\x80");
	weft_json_put_string(&out, NULL, "\xff\xe2\x82");
	weft_json_end_array(&out);
	CU_ASSERT_STRING_EQUAL(written(),
			       "['a\\\\\\u000a\\u007f[','\\u00e9\\ud83d\\ude00','\\ufffd\\ufffd\\ufffd']");
}

static void a_buffer_stays_failed_once_past_its_limit(void)
{
	weft_buffer_append_text(&out, "a");
	CU_ASSERT_PTR_NULL(weft_buffer_reserve(&out, WEFT_BUFFER_MAX));
	weft_buffer_append_text(&out, "b");
	CU_ASSERT(out.failed && out.size == 1);
}

UNIT_MAIN_WITH(NULL, tear_down, UNIT_TEST(every_type_survives_a_round_trip),
	       UNIT_TEST(other_spellings_are_saved_in_the_current_one), UNIT_TEST(whole_numbers_are_exact),
	       UNIT_TEST(refusals_name_the_field_and_the_value),
	       UNIT_TEST(a_missing_feature_is_refused_unless_it_is_off),
	       UNIT_TEST(what_has_no_effect_is_listed), UNIT_TEST(objects_know_their_line),
	       UNIT_TEST(output_is_ascii), UNIT_TEST(a_buffer_stays_failed_once_past_its_limit))
