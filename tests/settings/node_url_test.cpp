#include "core/settings/node_url.h"

#include <criterion/criterion.h>

namespace farheap {

TestSuite(node_url, .timeout = 30);

Test(node_url, every_way_to_type_one_has_one_form) {
  const std::initializer_list<std::pair<const char*, const char*>> cases = {
      {"tcp://mem1", "tcp://mem1:7411"},
      {" TCP://Mem1:7000/ ", "tcp://mem1:7000"},
      {"rdma://10.0.0.1:1,", "rdma://10.0.0.1:1"},
      {"tcp://[::1]", "tcp://[::1]:7411"},
      {"tcp://[FE80::1%Eth0]:9", "tcp://[fe80::1%Eth0]:9"},
      {"tcp://localhost:0", "tcp://localhost:0"},
      {"SHM:///Run/My Node.sock", "shm:///Run/My Node.sock"},
      {"shm://@name", "shm://@name"},
      {"shm:///@name", "shm://@name"},
  };
  for (const auto& [text, form] : cases) {
    const Result<NodeUrl> url = parse_node_url(text);
    cr_assert(url.ok(), "%s", url.status().message().c_str());
    cr_expect(to_string(*url) == form, "%s became %s", text, to_string(*url).c_str());
  }
}

Test(node_url, a_refusal_says_what_to_write) {
  const std::initializer_list<std::pair<std::string, const char*>> cases = {
      {"mem1:7411", "tcp://HOST[:PORT]"},
      {"http://mem1", "tcp://HOST[:PORT]"},
      {"tcp://", "no valid host"},
      {"tcp://a/b", "no valid host"},
      {"tcp://user@a", "no valid host"},
      {"tcp://::1", "brackets"},
      {"tcp://[::1", "brackets"},
      {"tcp://a:1 tcp://b:1", "commas"},
      {"tcp://a:65536", "65535"},
      {"tcp://a:", "65535"},
      {"tcp://a:-1", "65535"},
      {"tcp://[::1]7411", "65535"},
      {"shm://node.sock", "full path"},
      {"shm:///" + std::string(107, 'x'), "107 bytes"},
  };
  for (const auto& [text, advice] : cases) {
    const Result<NodeUrl> url = parse_node_url(text);
    cr_assert_not(url.ok(), "%s", text.c_str());
    cr_expect_neq(url.status().message().find(advice), std::string::npos, "%s",
                  url.status().message().c_str());
  }
}

Test(node_url, a_list_forgives_spaces_and_commas_and_counts_a_repeat_once) {
  const Result<std::vector<NodeUrl>> urls = parse_node_urls(" tcp://a , rdma://b:2,, TCP://A:7411, ");
  cr_assert(urls.ok());
  cr_assert_eq(urls->size(), 2);
  cr_expect(to_string(urls->front()) == "tcp://a:7411");
  cr_expect(to_string(urls->back()) == "rdma://b:2");
  cr_expect_not(parse_node_urls("tcp://a,b").ok());
}

}  // namespace farheap
